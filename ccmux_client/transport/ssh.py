"""Carries the protocol to another machine's server, through `ssh` and `ccmux bridge`."""

import contextlib
import os
import shlex
import socket
import subprocess
import tempfile
from typing import IO

from ccmux.base.paths import Paths
from ccmux.base.text import one_line
from ccmux.config.settings import Host, load_config
from ccmux.errors import CcmuxError
from ccmux_client.transport.connection import Connection
from ccmux_client.transport.local import HostUnreachable, IfNoServer

MARKER = b"\0ccmux bridge\n"
"""What the bridge writes first. A login's start-up files may print anything before it."""

_CONNECT_TIMEOUT_S = 2
_KEEP_ALIVE = ("-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=3")
_SESSION_ONLY = ("-T", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none")
_UNATTENDED = ("-o", "BatchMode=yes", "-o", f"ConnectTimeout={_CONNECT_TIMEOUT_S}")
_LOGIN_TIMEOUT_S = 20


def find_host(paths: Paths, name: str) -> Host:
    """A host that the config does not list is given to ssh as it is."""
    try:
        unlisted = Host(name=name)
    except ValueError as error:
        raise CcmuxError(f"cannot use that host: {error}") from None
    return next((host for host in load_config(paths).hosts if host.name == name), unlisted)


def open_connection(paths: Paths, name: str, if_none: IfNoServer, *, attended: bool) -> Connection:
    """If `attended`, ssh may ask the user for a password, and take its time."""
    host = find_host(paths, name)
    program = "~/" + shlex.quote(host.ccmux[2:]) if host.ccmux.startswith("~/") else shlex.quote(host.ccmux)
    if (colours := os.environ.get("COLORTERM")) in ("truecolor", "24bit"):  # ssh passes only TERM on
        program = f"env COLORTERM={colours} {program}"
    options = [*_SESSION_ONLY, *_KEEP_ALIVE, *(() if attended else _UNATTENDED)]
    with contextlib.ExitStack() as resources:
        stderr = resources.enter_context(tempfile.TemporaryFile())
        ours, theirs = socket.socketpair()
        resources.enter_context(ours)
        try:
            with theirs:
                ssh = subprocess.Popen(
                    ["ssh", *options, "--", host.address, f"{program} bridge {if_none.value}"],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=stderr,
                )
        except FileNotFoundError:
            raise CcmuxError("ssh is not installed; install OpenSSH's client to use other machines") from None
        resources.callback(_end, ssh)
        ours.settimeout(None if attended else _LOGIN_TIMEOUT_S)
        heard = b""
        while MARKER not in heard:
            try:
                data = ours.recv(4096)
            except TimeoutError:
                raise HostUnreachable(f"cannot reach {host.name}: the login timed out") from None
            except OSError:
                data = b""
            if not data:
                raise _login_error(host, ssh.wait(), stderr)
            heard = heard[-len(MARKER) :] + data
        ours.settimeout(None)
        connection = Connection(
            ours, lambda: HostUnreachable(f"the connection to {host.name} was lost"), resources.pop_all().close
        )
        connection.host = host.name
        connection.unframer.feed(heard.partition(MARKER)[2])
        return connection


def _end(ssh: "subprocess.Popen[bytes]") -> None:
    try:
        ssh.wait(0.02)
    except subprocess.TimeoutExpired:
        ssh.terminate()
        ssh.wait()


def _login_error(host: Host, code: int, stderr: IO[bytes]) -> CcmuxError:
    stderr.seek(0)
    said = one_line(stderr.read().decode(errors="replace").strip().rpartition("\n")[2], 300)
    if code == 255 or code < 0:
        return HostUnreachable(
            f"cannot reach {host.name}: {said or 'ssh failed'}; check that `ssh {host.address}` works"
        )
    if code in (126, 127):
        return CcmuxError(
            f"{host.name} has no `{host.ccmux}` command for an ssh login; install ccmux there, or give its path in"
            f" the config: hosts: [{{name: {host.name}, ccmux: ~/.local/bin/ccmux}}]"
        )
    return CcmuxError(f"`{host.ccmux}` on {host.name} failed ({said or f'exit {code}'}); check that it is this ccmux")
