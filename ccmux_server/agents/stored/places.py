"""Finds an agent's files for a user's environment, with no process of the agent to ask."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ccmux.rules.launch import ConversationFiles, LaunchRules
from ccmux.rules.pattern import Pattern
from ccmux_server.agents.by_rules import locate
from ccmux_server.agents.files import XDG_FOLDERS
from ccmux_server.agents.profile import AgentProcess

_PLACEHOLDER = re.compile(r"\{(id|pid)\}")


class FoundPath(NamedTuple):
    """`names` has what `{id}` and `{pid}` stood for. With an `error`, the path is a folder that could not be read."""

    path: str
    names: dict[str, str]
    error: str | None = None


class AgentFolder:
    """Where the agent would keep its files if it were started in `cwd` with `env`."""

    def __init__(self, rules: LaunchRules, env: Mapping[str, str], cwd: str) -> None:
        files = rules.files or ConversationFiles(folder="", named_in="", id=Pattern(""))
        if rules.stored and rules.stored.folder is not None:
            files = replace(files, folder=rules.stored.folder)
        for name, usual in XDG_FOLDERS.items():
            if os.path.isabs(env.get(name, "")) and files.folder.startswith(f"{usual}/"):
                files = replace(files, folder=env[name] + files.folder.removeprefix(usual))
        home, chosen = env.get("HOME") or os.path.expanduser("~"), env.get(rules.config_variable or "")
        self.config_dir = os.path.normpath(os.path.join(cwd, chosen)) if chosen else None
        self.env, self.cwd = env, cwd
        self._files = files
        self._process = AgentProcess(0, 0.0, (), cwd, home, self.config_dir, [], dict(env), True)

    def path(self, name: str) -> str:
        return os.path.join(*locate(self._files, self._process, name))

    def find(self, pattern: str) -> Iterator[FoundPath]:
        return find(*locate(self._files, self._process, pattern))


def find(root: str, pattern: str) -> Iterator[FoundPath]:
    """Like `glob`, but it also gives dangling links and the folders that it cannot read."""
    return _find(root.rstrip("/"), pattern.split("/"), {})


def _find(folder: str, parts: list[str], names: dict[str, str]) -> Iterator[FoundPath]:
    part, *rest = parts
    part = _PLACEHOLDER.sub(lambda found: re.sub(r"[*?\[]", r"[\g<0>]", names.get(found[1], found[0])), part)
    try:
        if re.search(r"[*?\[]", part) or _PLACEHOLDER.search(part):
            wanted = _regex_of(part)
            matches = filter(None, map(wanted.match, os.listdir(folder or "/")))
            found = [(each.string, names | each.groupdict()) for each in matches if each.string[0] != "."]
        else:
            os.lstat(f"{folder}/{part}")
            found = [(part, names)]
    except (NotADirectoryError, ValueError):
        return
    except FileNotFoundError:
        if os.path.islink(folder) and not os.path.exists(folder):
            yield FoundPath(folder, names, "it is a link to nothing")
        return
    except OSError as error:
        yield FoundPath(folder, names, (error.strerror or str(error)).lower())
        return
    for name, known in found:
        if rest:
            yield from _find(f"{folder}/{name}", rest, known)
        else:
            yield FoundPath(f"{folder}/{name}", known)


def _regex_of(part: str) -> re.Pattern[str]:
    pieces = _PLACEHOLDER.split(part)
    texts = (re.sub(r"\\[Zz]$", "", fnmatch.translate(piece)) for piece in pieces[::2])
    groups = ("(?P<pid>[0-9]{1,9})" if name == "pid" else "(?P<id>(?s:.+))" for name in pieces[1::2])
    return re.compile("".join(text + next(groups, r"\Z") for text in texts))
