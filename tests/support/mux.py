"""A ccmux of its own for one test: its folders, an environment built from nothing, and ways to use and watch it."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from ccmux.base.paths import Paths
from ccmux.events import StateChanged
from ccmux.wire.server import GetHealth
from ccmux_client.client import PooledClient
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool
from tests.support.parsed_ghostty import parsed_ghostty
from tests.support.parsed_rules import using_parsed_rules
from tests.support.tty import PATIENCE, Tty
from tests.support.watcher import Watcher

CCMUX = str(Path(sys.executable).with_name("ccmux"))
_TOOLS = (
    "sh bash cat cp echo env git grep head less ln ls mkdir mv printf rm sed seq setsid sleep sort stty tail tee tmux "
    "top touch tr true false vim wc yes clear tput nohup ssh socat jq uname dirname basename id"
)
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def wait_for(look, what="it", timeout=PATIENCE):
    """For what raises no event, such as a file or a process: returns the first true value of `look()`."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited in vain for {what() if callable(what) else what}"
        time.sleep(pause := min(pause * 1.3, 0.05))  # a look often asks the server, which has other work
    return found


def is_running(pid):
    try:
        process = psutil.Process(pid)
        # A process's descriptors stay open until its last thread has ended.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


class Mux:
    def __init__(self, *, loop_guard=True, parsed_early=True):
        # Short, because a socket's path is limited.
        self.root = Path(tempfile.mkdtemp(prefix="mux", dir="/tmp")).resolve()
        self.home, self.folder, self.bin = self.root / "home", self.root / "work", self.root / "bin"
        for folder in (self.home, self.folder, self.bin):
            folder.mkdir()
        for tool in _TOOLS.split():
            if found := shutil.which(tool, path=_SYSTEM_PATH):
                (self.bin / tool).symlink_to(found)
        (self.bin / "ccmux").symlink_to(CCMUX)
        self.script("python", f'exec "{sys.executable}" "$@"')
        self.env = {
            "HOME": str(self.home),
            "CCMUX_HOME": str(self.root / "c"),
            "PATH": str(self.bin),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
            "PS1": "$ ",
            "PYTHONPATH": str(self.root / "site"),
        }
        (self.root / "site").mkdir()
        if parsed_early and parsed_ghostty():
            (self.root / "site/pyghostty").symlink_to(parsed_ghostty())
        if parsed_early:
            self.patch_server(using_parsed_rules())
        if loop_guard:
            self.patch_server(Path(__file__).with_name("loop_guard.py").read_text())
        if engine := os.environ.get("CCMUX_ENGINE"):
            self.env["CCMUX_ENGINE"] = engine
        self._cleanups = contextlib.ExitStack()
        self._client = None

    @property
    def paths(self):
        return Paths(self.env)

    @property
    def client(self):
        """In this process, so it is quick. The `mux` fixture has given this process the test's environment."""
        self._client = self._client or self._cleanups.enter_context(
            PooledClient(ConnectionPool(self.env["CCMUX_HOME"]))
        )
        return self._client

    def request(self, message):
        return self.client.pool.request(message, IfNoServer.START)

    def health(self):
        return self.request(GetHealth())

    def script(self, name, body):
        """A shell script on the test's PATH."""
        path = self.bin / name
        path.unlink(missing_ok=True)  # it may be a link to the system's own program, which must not be written to
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def patch_python(self, code):
        """Each Python that starts from now on first runs `code`, to stand in for another system or for a fault."""
        with open(self.root / "site/sitecustomize.py", "a") as file:
            file.write(code + "\n")

    def patch_server(self, code):
        self.patch_python(f"import sys\nif 'ccmux_server' in sys.orig_argv[:4]: exec({code!r}, {{}})")

    def configure(self, text):
        Path(self.paths.config).parent.mkdir(exist_ok=True, mode=0o700)
        Path(self.paths.config).write_text(text)

    # The command line

    def run(self, *args, code=0, env=None, cwd=None, input=None, timeout=PATIENCE):
        """Runs `ccmux`, and checks its exit code unless `code` is None."""
        done = subprocess.run(
            [CCMUX, *map(str, args)],
            env=self.env | (env or {}),
            cwd=cwd or self.folder,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def refusal(self, *args, code=1, **options):
        """The one line that a refused command prints."""
        done = self.run(*args, code=code, **options)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    def background(self, *args, **options):
        process = subprocess.Popen(
            [CCMUX, *map(str, args)],
            **{"env": self.env, "cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options,
        )
        self._cleanups.enter_context(process)
        self._cleanups.callback(process.kill)
        return process

    def tty(self, *args, program=CCMUX, env=None, cwd=None, **options):
        """Runs `ccmux`, or another program, on a terminal."""
        terminal = Tty([program, *map(str, args)], self.env | (env or {}), cwd or self.folder, **options)
        self._cleanups.callback(terminal.close)
        return terminal

    # Sessions

    def new(self, *command, env=None, cwd=None, **options):
        """Starts a session, and returns its name."""
        command = list(map(str, command))
        return self.client.new(command, env=self.env | (env or {}), cwd=cwd or self.folder, **options).name

    def shell(self, script, **options):
        return self.new("sh", "-c", script, **options)

    def info(self, name):
        return self.client.info(name)

    def wait(self, name, *states):
        return self.client.wait(name, states, timeout=PATIENCE)

    def expect(self, name, pattern, *, history=False):
        """Waits until the session's screen matches."""
        return wait_for(
            lambda: re.search(pattern, self.client.read(name, history=history), re.M),
            lambda: f"{pattern!r} on the screen:\n{self.client.read(name)}",
        )

    def watch(self, **options):
        """Subscribes, and returns once the subscription is open."""
        self.health()
        watcher = Watcher(PooledClient(ConnectionPool(self.env["CCMUX_HOME"])), **options)
        self._cleanups.callback(watcher.close)
        return watcher

    def states(self, name):
        """Every state that the session has been in, in order."""
        events = self.client.events(since=0, session=name, follow=False)
        return [event.state for event in events if isinstance(event, StateChanged) and event.state != event.previous]

    def connect(self):
        """A bare socket to the server."""
        self.health()
        connection = self._cleanups.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(PATIENCE)
        connection.connect(self.paths.socket)
        return connection

    # Processes

    def crash_server(self):
        """Kills the server, and returns its pid once it is gone."""
        pid = self.health().pid
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not is_running(pid), "the server's end")
        return pid

    def crash_everything(self):
        """As a power cut would."""
        health, sessions = self.health(), self.client.ls()
        pids = [health.pid, health.keeper_pid, *(info.pid for info in sessions if info.state != "exited")]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        wait_for(lambda: not any(map(is_running, pids)), "the end of all of ccmux")

    def processes(self):
        """The processes that this test started: only they have its `CCMUX_HOME`."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("CCMUX_HOME", "").startswith(f"{self.root}/"):
                    found.append(process)
        return found

    def close(self):
        self._cleanups.close()
        while processes := self.processes():
            for number in (signal.SIGSTOP, signal.SIGKILL):  # stopped first, or one would restart another
                for process in processes:
                    with contextlib.suppress(psutil.Error):
                        process.send_signal(number)
            # `process.is_running` is false once the pid has gone to another process, as it soon does in a long run.
            wait_for(lambda: not any(one.is_running() and is_running(one.pid) for one in processes), "processes to end")
        log = Path(self.paths.log)
        self.log = log.read_text() if log.exists() else ""
        Path(self.paths.running_mark).unlink(missing_ok=True)
        shutil.rmtree(self.paths.run, ignore_errors=True)
        shutil.rmtree(self.root, ignore_errors=True)
