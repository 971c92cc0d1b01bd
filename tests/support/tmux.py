"""A real tmux, on a socket of the test's own, as the user's terminal."""

import re
import shlex
import subprocess

from ccmux.terminal.terminal import Terminal
from tests.support import needs
from tests.support.mux import CCMUX, wait_for


class Pane:
    def __init__(self, mux, name, command, env, cwd, size=(100, 30)):
        self._tmux = [needs.program("tmux"), "-u", "-f", "/dev/null", "-S", mux.root / f"tmux-{name}"]
        self._env = mux.env
        # Nothing of tmux's own identity, and the variables that ccmux sets, so that both programs see the same world.
        env = mux.env | env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        line = shlex.join(["env", "-i", *(f"{name}={value}" for name, value in env.items()), *map(str, command)])
        self._run("start-server", ";", "set", "-g", "status", "off", ";", "set", "-g", "escape-time", "0", ";",
                  "new-session", "-d", "-x", size[0], "-y", size[1], "-c", cwd, line)  # fmt: skip

    def _run(self, *words):
        command = [*self._tmux, *map(str, words)]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, check=True).stdout

    def keys(self, *keys):
        self._run("send-keys", *keys)

    def paste(self, text):
        self._run("set-buffer", text, ";", "paste-buffer", "-p")

    def resize(self, cols, rows):
        self._run("resize-window", "-x", cols, "-y", rows)

    def text(self):
        return self._run("capture-pane", "-p")

    def styled(self):
        """Each row as text and SGR sequences. A row may start with the pen that the one before left."""
        return self._run("capture-pane", "-p", "-e", "-N").removesuffix("\n").split("\n")

    def title(self):
        return self._run("display", "-p", "#{pane_title}").strip()

    def expect(self, pattern):
        return wait_for(lambda: re.search(pattern, self.text(), re.M), lambda: f"{pattern!r} in:\n{self.text()}")

    def picture(self):
        """Every cell with its style, the cursor, and the modes that tmux reports."""
        flags = (
            "cursor_x cursor_y cursor_flag alternate_on keypad_cursor_flag keypad_flag mouse_any_flag mouse_sgr_flag"
        )
        *state, cols, rows = self._run(
            "display", "-p", " ".join(f"#{{{name}}}" for name in [*flags.split(), "pane_width", "pane_height"])
        ).split()
        # tmux spells the same cells differently depending on how they were erased, so they are read into a screen.
        screen = Terminal(int(cols), int(rows), engine="pyte")
        screen.feed(self._run("capture-pane", "-p", "-e").removesuffix("\n").replace("\n", "\r\n").encode())
        return [dict(zip(flags.split(), state, strict=True)), *screen.styled()]


class SideBySide:
    """One program run directly, and another through ccmux."""

    def __init__(self, mux, command, direct, through, blur=lambda row: row):
        """`direct` and `through` are each an environment and a folder. `blur` hides what differs from run to run."""
        again = f"{CCMUX} new {shlex.join(map(str, command))}; while echo detached; read x; do {CCMUX} attach; done"
        self.direct = Pane(mux, "direct", command, *direct)
        self.through = Pane(mux, "through", ["/bin/sh", "-c", again], *through)
        self._blur = blur

    def keys(self, *keys):
        for pane in (self.direct, self.through):
            pane.keys(*keys)

    def same(self, pattern):
        for pane in (self.direct, self.through):
            pane.expect(pattern)

        def differences():
            pictures = zip(self.direct.picture(), self.through.picture(), strict=False)
            return [pair for pair in pictures if self._blur(str(pair[0])) != self._blur(str(pair[1]))]

        wait_for(lambda: not differences(), lambda: "\n".join(f"{a!r}\n{b!r}\n" for a, b in differences()))

    def same_throughout(self, pattern):
        """Now, after a re-attach, and after the window has shrunk and grown."""
        self.same(pattern)
        self.through.keys("C-\\", "d")
        self.through.expect("^detached")
        self.through.keys("Enter")
        self.same(pattern)
        for size in ((70, 20), (110, 34)):
            for pane in (self.direct, self.through):
                pane.resize(*size)
            self.same(pattern)
