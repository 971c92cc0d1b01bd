"""Finds the forge and the project behind a git remote's URL."""

import contextlib
import importlib
import re
from collections.abc import Mapping
from typing import NamedTuple, get_args

from ccmux.base.text import one_line
from ccmux.config.settings import PUBLIC_FORGES, ForgeKind
from ccmux.errors import CcmuxError
from ccmux_server.forges.forge import Forge, ForgeProject
from ccmux_server.forges.tool import run_tool

_HOST = r"(?P<host>\w[\w.-]*)"
# The path goes into the addresses of an API, so no part of it may be only dots.
_PATH = r"(?P<path>\w[\w.+-]*(?:/(?!\.+(?:\.git)?(?:/|$))[\w.+-]+?)+?)(?:\.git)?/*"
_URL = re.compile(rf"(?P<scheme>https?|git|(?:git\+)?ssh)://(?:[^/]*@)?{_HOST}(?P<port>:\d+)?/{_PATH}", re.ASCII)
_SCP_FORM = re.compile(rf"(?:[^/@]*@)?{_HOST}:/?{_PATH}", re.ASCII)


class RemoteAddress(NamedTuple):
    """`host` has a port only if the URL is one of the web."""

    host: str
    path: str
    is_ssh: bool


def address_in(url: str) -> RemoteAddress | None:
    if found := _URL.fullmatch(url):
        port = found["port"] if found["scheme"].startswith("http") else None
        port = None if (found["scheme"], port) in (("https", ":443"), ("http", ":80")) else port
        return RemoteAddress(found["host"].lower() + (port or ""), found["path"], "ssh" in found["scheme"])
    return RemoteAddress(found["host"], found["path"], True) if (found := _SCP_FORM.fullmatch(url)) else None


def forge_class(kind: ForgeKind) -> type[Forge]:
    """Each forge's module names its class `FORGE`. A server that uses no forge loads none."""
    found: type[Forge] = importlib.import_module(f"ccmux_server.forges.{kind}").FORGE
    return found


async def project_at(address: RemoteAddress, hosts: Mapping[str, ForgeKind], env: Mapping[str, str]) -> ForgeProject:
    """`hosts` is the user's setting. Any other self-hosted forge is known by the tool that has a login for it."""
    names = [address.host.lower()]
    if address.is_ssh and names[0] not in (*hosts, *PUBLIC_FORGES):
        names.append(await _behind_ssh_alias(address.host, env))
    for host in dict.fromkeys(names):
        known = hosts.get(host) or PUBLIC_FORGES.get(host)
        host = re.sub(r"^(?:www|ssh|altssh)\.", "", host) if host in PUBLIC_FORGES else host
        for kind in [known] if known else get_args(ForgeKind):
            with contextlib.suppress(*() if known else [CcmuxError]):  # the other forges' tools need not be installed
                if project := await forge_class(kind).with_login(host, address.path, env):
                    return project
        if known:
            return ForgeProject(known, host, address.path)
    raise CcmuxError(
        f"none of gh, glab and tea has a login for {one_line(names[-1])}; log in with your forge's tool, or name the"
        " host under `forges.hosts` in the config"
    )


async def _behind_ssh_alias(host: str, env: Mapping[str, str]) -> str:
    """This reads the user's ssh config, and makes no connection."""
    with contextlib.suppress(CcmuxError):
        if found := re.search(rb"^hostname ([\w.-]+)$", (await run_tool("ssh", host, env, "-G", host)).stdout, re.M):
            return found[1].decode().lower()
    return host
