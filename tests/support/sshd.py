"""A real sshd on loopback with throwaway keys, whose logins get another `Mux`'s environment."""

import contextlib
import os
import shlex
import socket
import subprocess

import psutil

from tests.support import needs
from tests.support.mux import Mux, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sshd:
    """`far` is the other machine. For `near`, `ssh box` logs in there."""

    def __init__(self, near):
        self.far = far = Mux()
        self.port = free_port()
        self.process = None
        self._folder = folder = far.root / "ssh"
        folder.mkdir()
        for key in ("host", "user"):
            keygen = [needs.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(keygen, check=True)
        variables = " ".join(shlex.quote(f"{name}={value}") for name, value in (far.env | {"WHERE": "far"}).items())
        login = far.script(
            "login",
            f'cd {far.home}; echo "Welcome! Start-up files print things."\n'
            f'exec /usr/bin/env -i {variables} /bin/sh -c "$SSH_ORIGINAL_COMMAND"',
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            f"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n"
            f"SetEnv HOME={far.home}\nForceCommand {login}\n"
        )
        (folder / "known_hosts").write_text(f"box {(folder / 'host.pub').read_text()}")
        self.config = folder / "ssh_config"
        self.config.write_text(
            f"Host box\n Port {self.port}\nHost gone\n Port {free_port()}\n"
            f"Host *\n HostName 127.0.0.1\n HostKeyAlias box\n IdentityFile {folder}/user\n IdentitiesOnly yes\n"
            f" UserKnownHostsFile {folder}/known_hosts\n KexAlgorithms curve25519-sha256\n"
        )
        near.script("ssh", f'exec {needs.program("ssh")} -F {self.config} "$@"')

    def start(self):
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        command = [needs.program("sshd"), "-D", "-f", self._folder / "sshd_config", "-E", self._folder / "log"]
        self.process = subprocess.Popen(command, env={})
        wait_for(self._listens, "sshd")

    def _listens(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        """Ends sshd and every connection through it, as a network failure would."""
        if self.process and self.process.poll() is None:
            # Each is stopped first, or a connection that is just being made would survive in a new child.
            listener, connections = psutil.Process(self.process.pid), set()
            while new := {listener, *filter(_is_sshd, listener.children(recursive=True))} - connections:
                connections |= new
                for one in new:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        one.suspend()
            self.process.kill()
            self.process.wait()
            for connection in connections:
                with contextlib.suppress(psutil.NoSuchProcess):
                    connection.kill()

    def close(self):
        self.kill()
        self.far.close()


def _is_sshd(process):
    try:
        return process.name().startswith("sshd")
    except psutil.NoSuchProcess:
        return False
