"""Gives an agent what it needs in a sandbox, by its `launch.sandbox` rules: settings, a login, variables and hosts.

Each copy lies at the agent's usual place in the sandbox's home, wherever the user keeps the original. Hosts and the
names of variables come only from the user's own files, never from a copy, which the agent can change.
"""

import contextlib
import fnmatch
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from ccmux.base.text import from_wire, one_line
from ccmux.detect.loading import built_in_registry
from ccmux.detect.registry import Registry
from ccmux.errors import CcmuxError
from ccmux.rules.launch import LaunchRules
from ccmux.rules.sandbox import CopiedFile, UnattendedRules
from ccmux_server.agents import logins, settings_files
from ccmux_server.agents.files import XDG_FOLDERS, read_part
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.settings_files import Settings
from ccmux_server.sandbox.proxy import entry_for
from ccmux_server.sandbox.sandbox import Allowance, Sandbox
from ccmux_server.system import beneath

_MAX_FILE_BYTES = 64 << 20
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(\d+))?\}")


def transcript_folders(registry: Registry) -> list[str]:
    """Also those of a built-in agent that a user's rule file replaces, since the agent still writes there."""
    agents = (*launch_rules(built_in_registry()).values(), *launch_rules(registry).values())
    return sorted({folder for rules in agents for folder in rules.sandbox.transcripts})


def folder_variables(rules: LaunchRules) -> list[str]:
    """Those that say where the user keeps the agent's files. The agent in a sandbox gets none of them."""
    return [*filter(None, [rules.config_variable]), *rules.all_data_variables, *XDG_FOLDERS]


def prepare(sandbox: Sandbox, rules: LaunchRules, env: Mapping[str, str], cwd: str, *, unattended: bool) -> Allowance:
    """Call it in a thread, before each start of the agent. `env` is the user's."""
    needs, extra = rules.sandbox, (unattended and rules.unattended) or UnattendedRules()
    values = {**env, "checkout": sandbox.checkout, "repository": from_wire(sandbox.record.repository), "folder": cwd}
    urls = [env[name] for name in needs.url_variables if env.get(name)]
    variables, shown = [*needs.variables, *needs.url_variables], []
    sources = {file.path: _users_path(rules, file.path, env, sandbox.user_home) for file in needs.copied}
    made = [CopiedFile(path=path) for path in extra.settings | extra.defaults if path not in sources]
    try:
        sandbox.protect(needs.project_settings)
        for path in (f"{folder}/.gitignore" for folder in needs.needs_ignore_file):
            if not os.path.lexists(f"{sandbox.checkout}/{path}"):
                beneath.write(sandbox.checkout, path, b".gitignore\n")
        for named in (*needs.copied, *made):
            source = sources.get(named.path, "")
            changes = [_filled(one.get(named.path, "{}"), values) for one in (extra.defaults, extra.settings)]
            file = replace(named, path=named.path.replace("{folder_key}", _folder_key(cwd)))
            content = partial(_content, sandbox, file, source, *changes)
            if file.login:
                logins.copy_in(sandbox, file.path, source, content)
            elif data := content():
                logins.replace_in_home(sandbox, file.path, data)
            else:
                beneath.unlink(sandbox.home, file.path)
            settings = _read_users(source) if file.url_keys or file.variable_keys else {}
            urls += (url for key in file.url_keys for url in settings_files.texts_at(settings, key))
            variables += (name for key in file.variable_keys for name in settings_files.texts_at(settings, key))
        for path in needs.shown:
            source = os.path.realpath(_users_path(rules, path, env, sandbox.user_home))
            if os.path.exists(source) and not sandbox.is_writable_inside(source):
                shown.append(_link_from_home(sandbox, path, source))
    except OSError as error:
        where = one_line(os.fsdecode(error.filename or sandbox.home))
        raise CcmuxError(f"cannot give the agent its settings in the sandbox: {where}: {error.strerror}") from None
    hosts = list(_hosts_of(urls)) if urls else needs.hosts
    return Allowance(hosts=hosts, variables=variables, values=needs.values | extra.values, read=shown)


def _users_path(rules: LaunchRules, path: str, env: Mapping[str, str], home: str) -> str:
    if folder := env.get(rules.config_variable or ""):
        usual = rules.sandbox.config_folder
        return os.path.join(home, folder.removeprefix("~/"), path.removeprefix(f"{usual}/") if usual else path)
    for name, usual in XDG_FOLDERS.items():
        if os.path.isabs(env.get(name, "")) and path.startswith(f"{usual}/"):
            return env[name] + path.removeprefix(usual)
    return os.path.join(home, path)


def _folder_key(folder: str) -> str:
    """Kimi Code keeps its trust in a folder in a file of this name."""
    name = re.sub(r"[^a-z0-9._-]+", "-", os.path.basename(folder).lower()).strip("-")[:40].strip("-")
    return f"{name or 'workspace'}_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"


def _filled(text: str, values: Mapping[str, str]) -> Settings:
    """In the JSON `text`, `{NAME}` stands for a value, and `{NAME:20}` for the last 20 characters of that value."""
    text = _PLACEHOLDER.sub(lambda found: json.dumps(values.get(found[1], "")[-int(found[2] or 0) :])[1:-1], text)
    return dict(json.loads(text))


def _read_users(source: str) -> Settings:
    try:
        return settings_files.decode(source, read_part(source, _MAX_FILE_BYTES))
    except ValueError as error:
        raise CcmuxError(f"cannot copy {one_line(source)} into the sandbox: {one_line(str(error), 200)}") from None


def _content(sandbox: Sandbox, file: CopiedFile, source: str, defaults: Settings, added: Settings) -> bytes:
    """Empty if there is nothing to copy. Under a key that is not copied, the agent keeps what it has stored here."""
    if not (defaults or added or file.only or file.without) or (file.login and not os.path.exists(source)):
        return read_part(source, _MAX_FILE_BYTES)

    def is_copied(key: str) -> bool:
        return key not in file.without and any(fnmatch.fnmatchcase(key, one) for one in file.only or ["*"])

    earlier: Settings = {}
    with contextlib.suppress(OSError, ValueError):
        earlier = settings_files.decode(file.path, beneath.read(sandbox.home, file.path, _MAX_FILE_BYTES))
    settings = {key: value for key, value in _read_users(source).items() if is_copied(key)}
    settings |= {key: value for key, value in earlier.items() if not is_copied(key)}
    settings_files.merge(settings, defaults, replacing=False)
    settings_files.merge(settings, added)
    return settings_files.encode(file.path, settings) if settings else b""


def _link_from_home(sandbox: Sandbox, path: str, target: str) -> str:
    with contextlib.suppress(FileExistsError), beneath.parent_of(sandbox.home, path, create=True) as (folder, name):
        os.symlink(target, name, dir_fd=folder)
    return target


def _hosts_of(urls: list[str]) -> Iterator[str]:
    for url in urls:
        with contextlib.suppress(ValueError):  # the agent itself says what is wrong with it
            if (parts := urlsplit(url)).hostname:
                yield entry_for(parts.hostname, parts.port or (80 if parts.scheme == "http" else 443))
