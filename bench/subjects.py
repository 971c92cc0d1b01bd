"""The multiplexers behind one interface, each with its own socket and an environment built from nothing."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import termios
import time
from functools import partial
from pathlib import Path

from tests.support.mux import CCMUX, Mux

SIZE = 120, 36


class Keyboard:
    """A terminal that reads at once and draws nothing, so that only the multiplexer is measured."""

    def __init__(self, argv, env, size=SIZE):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(self.master, size[::-1])
        on_terminal = ["/bin/sh", "-c", 'tty=$1; shift; exec "$@" <>"$tty" >&0 2>&0', "sh", os.ttyname(slave)]
        self.process = subprocess.Popen([*on_terminal, *map(str, argv)], env=env, start_new_session=True)
        self._slave = slave
        self._poll = select.poll()
        self._poll.register(self.master, select.POLLIN)

    def send(self, data):
        os.write(self.master, data)

    def read(self, seconds):
        data = os.read(self.master, 1 << 16) if self._poll.poll(seconds * 1000) else b""
        if b"\x1b[c" in data:
            self.send(b"\x1b[?62;22c")
        return data

    def until(self, wanted, timeout=300):
        seen, deadline = b"", time.monotonic() + timeout
        while wanted not in (seen := seen[-len(wanted) :] + self.read(1)):
            assert time.monotonic() < deadline, f"{wanted!r} never appeared"

    def drain(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self._slave)


class Subject(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.mux = Mux(loop_guard=False, parsed_early=False)
        self.callback(self.mux.close)

    def terminal(self, *argv, size=SIZE):
        keyboard = Keyboard(argv, self.mux.env, size)
        self.callback(keyboard.close)
        return keyboard


class Ccmux(Subject):
    def __init__(self, engine):
        super().__init__()
        self.mux.env["CCMUX_ENGINE"] = engine
        self.mux.configure("notify: {desktop: false}")
        self.mux.run("server", "start")
        health = self.mux.health()
        self.pids = [health.pid, health.keeper_pid]

    def new(self, name, *command, **options):
        self.mux.new(*command, name=name, **{"size": SIZE} | options)

    def attach(self, name):
        return self.terminal(CCMUX, "attach", name)


class Tmux(Subject):
    def __init__(self, program):
        super().__init__()
        config = self.mux.root / "tmux.conf"
        config.write_text(
            "set -g status off\nset -g history-limit 10000\nset -g escape-time 0\nset -g exit-empty off\n"
        )
        self._tmux = [program, "-u", "-f", config, "-S", self.mux.root / "tmux"]
        self.pids = [int(self.run("start-server", ";", "display", "-p", "#{pid}"))]

    def run(self, *words):
        command = [*self._tmux, *map(str, words)]
        return subprocess.run(command, env=self.mux.env, cwd=self.mux.folder, capture_output=True, check=True).stdout

    def new(self, name, *command, size=SIZE, agent=None):
        self.run("new-session", "-d", "-s", name, "-x", size[0], "-y", size[1], *command)

    def attach(self, name, size=SIZE):
        return self.terminal(*self._tmux, "attach", "-t", name, size=size)


class Zellij(Subject):
    """It has one server a session. Each shows one bare pane, with no plugin, and takes its size from a first client."""

    def __init__(self, program):
        super().__init__()
        config = self.mux.root / "zellij.kdl"
        config.write_text(
            'pane_frames false\nshow_startup_tips false\nshow_release_notes false\ndefault_mode "locked"\n'
            "scroll_buffer_size 10000\nsession_serialization false\ndisable_session_metadata true\n"
        )
        self.mux.env |= {"ZELLIJ_SOCKET_DIR": str(self.mux.root / "z"), "TMPDIR": str(self.mux.root)}
        self._zellij = [program, "--config", config]
        self.pids = []

    def new(self, name, *command, size=SIZE, agent=None):
        os.mkfifo(started := self.mux.root / f"{name}.started")
        words = "-c", 'echo $PPID >"$0"; exec "$@"', started, *command
        arguments = " ".join(json.dumps(str(word)) for word in words)
        (layout := self.mux.root / f"{name}.kdl").write_text(f'layout {{ pane command="sh" {{ args {arguments}; }}; }}')
        first = Keyboard([*self._zellij, "--session", name, "--new-session-with-layout", layout], self.mux.env, size)
        self.pids.append(int(started.read_text()))
        first.drain(0.1)
        first.close()

    def attach(self, name):
        return self.terminal(*self._zellij, "attach", name)


def peer(program):
    """The name and version of a tmux or a zellij, and what starts it."""
    if (path := shutil.which(program)) is None:
        raise SystemExit(f"{program} is not a program")
    version = subprocess.run([path, "-V"], capture_output=True, text=True, check=True).stdout.strip()
    return version, partial(Zellij if version.startswith("zellij") else Tmux, os.path.abspath(path))


def cpu_seconds(pids):
    """From each process's own CPU clock, which is exact to the nanosecond. The id is clock_getcpuclockid(3)'s."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def percent_of_a_core(pids, seconds, meanwhile=time.sleep):
    began, before = time.monotonic(), cpu_seconds(pids)
    meanwhile(seconds)
    return 100 * (cpu_seconds(pids) - before) / (time.monotonic() - began)


def resident_mib(pids):
    return (
        sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) * os.sysconf("SC_PAGESIZE") / 2**20
    )
