"""A terminal for a test to sit at: a real PTY, with a screen that answers queries."""

import contextlib
import os
import re
import signal
import subprocess
import termios
import threading

from ccmux.terminal.terminal import Terminal

PATIENCE = 30

# Opening the terminal in a new session makes it the controlling one. No Python runs between fork and exec.
_ON_TERMINAL = 'tty=$1; shift; exec "$@" <>"$tty" >&0 2>&0'


class Tty:
    def __init__(self, argv, env, cwd, size=(80, 24), colours=None):
        self.screen = Terminal(*size)
        self.screen.colours = colours or self.screen.colours
        self.output = b""
        self.reading = threading.Event()
        """Clear it to play a terminal that has stopped reading."""
        self.reading.set()
        self.changed = threading.Condition()
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, size[::-1])
        self.first_settings = self.settings()
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _ON_TERMINAL, "sh", os.ttyname(self.slave), *argv],
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while self.reading.wait() and (data := os.read(self.master, 65536)):
                with self.changed:
                    self.output += data
                    answers = self.screen.feed(data).answers
                    self.changed.notify_all()
                if answers:
                    self._answer(answers)

    def _answer(self, answers):
        self.send(answers)

    def settings(self):
        return termios.tcgetattr(self.slave)

    def send(self, keys):
        data = keys.encode() if isinstance(keys, str) else keys
        while data:
            data = data[os.write(self.master, data) :]

    def resize(self, cols, rows):
        with self.changed:
            self.screen.resize(cols, rows)
        termios.tcsetwinsize(self.master, (rows, cols))

    def text(self, **options):
        with self.changed:
            return self.screen.text(**options)

    def until(self, holds, what="it", timeout=PATIENCE):
        with self.changed:
            found = self.changed.wait_for(holds, timeout)
            assert found, f"waited in vain for {what}; the screen:\n{self.screen.text()}"
        return found

    def expect(self, pattern, timeout=PATIENCE):
        return self.until(lambda: re.search(pattern, self.screen.text(), re.M), repr(pattern), timeout)

    def wait(self):
        """The program's exit code, once all that it wrote is on the screen."""
        code = self.process.wait(PATIENCE)
        mark = b"\x1b_%d\x1b\\" % len(self.output)
        os.write(self.slave, mark)
        self.until(lambda: mark in self.output, "the last output")
        self.output = self.output.replace(mark, b"")
        return code

    def close(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.reading.set()
        os.close(self.slave)
        self._reader.join(1)
        os.close(self.master)
