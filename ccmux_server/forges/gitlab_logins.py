"""Finds the hosts at which `glab` has a login, and the environment that sends `glab api` to one of them."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from ccmux_server.forges.forge import ForgeProject

_HOST_VARIABLES = ("GITLAB_HOST", "GITLAB_URI", "GL_HOST")
_TOKEN_VARIABLES = ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN")
_ADDRESS_VARIABLES = ("GITLAB_API_HOST", "GITLAB_SUBFOLDER", "GITLAB_SSH_HOST")


class _Addresses(msgspec.Struct):
    api_host: str = ""
    subfolder: str = ""
    ssh_host: str = ""


class _GlabConfig(msgspec.Struct):
    hosts: dict[str, _Addresses]


class _GlabLogin(NamedTuple):
    host: str
    addresses: _Addresses


def logged_in_project(host: str, path: str, env: Mapping[str, str]) -> ForgeProject | None:
    """The project at a git remote's host and path. Reads the disk, so call it in a thread.

    A remote for SSH names no port of the web, so a remote with no port also fits a login that has one.
    """
    logins = list(_logins(env))
    for any_port in (False, True):
        for name, addresses in logins:
            web, _, named_folder = name.partition("/")
            api, _, api_folder = addresses.api_host.partition("/")
            if host.lower() in (each.lower().partition(":")[0] if any_port else each.lower() for each in (web, api)):
                folder = (addresses.subfolder or api_folder or named_folder).strip("/")
                inside = path.removeprefix(f"{folder}/")
                return ForgeProject("gitlab", name, inside if "/" in inside else path)
            if host.lower() == addresses.ssh_host.lower().partition(":")[0]:
                return ForgeProject("gitlab", name, path)
    return None


def environment_for(host: str, env: Mapping[str, str]) -> dict[str, str]:
    """The host goes in a variable, since `--hostname` refuses a port.

    `glab` sends a token from the environment to any host, so the variables that are meant for another host are left
    out.
    """
    named = _host_in(env)
    foreign = (*_HOST_VARIABLES, *_TOKEN_VARIABLES, *_ADDRESS_VARIABLES) if named and named != host else ()
    kept = {name: value for name, value in env.items() if name not in foreign}
    quiet = {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false", "GLAB_DEBUG_HTTP": "false"}
    return kept | quiet | ({} if named == host else {"GITLAB_HOST": host})


def _host_in(env: Mapping[str, str]) -> str:
    return next(filter(None, map(env.get, _HOST_VARIABLES)), "").rpartition("://")[2].strip("/")


def _logins(env: Mapping[str, str]) -> Iterator[_GlabLogin]:
    """`glab` lists its hosts only while it contacts them, so this reads its config."""
    if (host := _host_in(env)) and any(map(env.get, _TOKEN_VARIABLES)):
        yield _GlabLogin(host, _Addresses(*(env.get(name, "") for name in _ADDRESS_VARIABLES)))
    home = Path(env.get("HOME") or Path.home())
    usual = (home / ".config", env.get("XDG_CONFIG_HOME"), home / "Library/Application Support")
    chosen = env.get("GLAB_CONFIG_DIR")
    for folder in [Path(chosen)] if chosen else [Path(each, "glab-cli") for each in usual if each]:
        with contextlib.suppress(OSError, yaml.YAMLError, msgspec.ValidationError):  # an error could quote a token
            config = msgspec.convert(yaml.load((folder / "config.yml").read_bytes(), yaml.BaseLoader), _GlabConfig)
            yield from map(_GlabLogin._make, config.hosts.items())
            return
