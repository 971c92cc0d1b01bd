"""Where ccmux keeps its files: by XDG, or all in `CCMUX_HOME`."""

import contextlib
import os
import stat
from collections.abc import Mapping

from ccmux.base import machine
from ccmux.errors import CcmuxError

SOCKET_VARIABLE = "CCMUX_SOCKET"

# macOS allows 104 bytes in a socket's path. The rest is for the longest name in the folder.
_MAX_RUN_FOLDER_BYTES = 104 - len("/k3f9x2ab.ssh\0")


class Paths:
    """Paths are strings, because importing pathlib would slow every short command."""

    def __init__(self, env: Mapping[str, str] = os.environ) -> None:
        self.home = env.get("HOME") or os.path.expanduser("~")
        self.own_home = os.path.abspath(env["CCMUX_HOME"]) if env.get("CCMUX_HOME") else None

        self.variables = {"HOME": self.home} | ({"CCMUX_HOME": self.own_home} if self.own_home else {})
        """What a process that starts in another folder needs in order to find the same files."""

        def xdg(variable: str, default: str) -> str:
            value = env.get(variable, "")
            return value if os.path.isabs(value) else os.path.join(self.home, default)

        config, cache = xdg("XDG_CONFIG_HOME", ".config"), xdg("XDG_CACHE_HOME", ".cache")
        self.config = os.path.join(self.own_home or f"{config}/ccmux", "config.yaml")
        self.rules = (f"{config}/tmuxplexer/rules.d", os.path.join(os.path.dirname(self.config), "rules.d"))
        """The folders of rule files. A later folder's file overrides an earlier one's."""
        self.status = os.path.join(self.own_home or f"{cache}/ccmux", "status.json")
        self.shared_status = f"{cache}/ai-coding-status.json"
        self.worktrees = os.path.join(self.own_home or xdg("XDG_DATA_HOME", ".local/share") + "/ccmux", "worktrees")

        all_machines = self.own_home or xdg("XDG_STATE_HOME", ".local/state") + "/ccmux"
        name, self._machine_link = machine.find_state_folder(all_machines)
        self.state = os.path.join(all_machines, name)
        self.sessions = f"{self.state}/sessions"
        self.events = f"{self.state}/events"
        self.tasks = f"{self.state}/tasks"
        self.prompts = f"{self.state}/prompts"
        self.reviews = f"{self.state}/reviews"
        self.turns = f"{self.state}/turns"
        self.log = f"{self.state}/server.log"
        self.keeper_log = f"{self.state}/keeper.log"

        short = f"/tmp/ccmux-{os.getuid()}/{machine.short_hash(self.state)}"
        self.run = self.state if len(os.fsencode(self.state)) <= _MAX_RUN_FOLDER_BYTES else short
        self.socket = f"{self.run}/server.sock"
        self.keeper_socket = f"{self.run}/keeper.sock"
        self.session_sockets = f"{self.run}/in"
        self.in_sandbox = bool(env.get("CCMUX_SANDBOX"))
        self.own_socket = env.get(SOCKET_VARIABLE)
        """In a sandbox, the only one that reaches the server. A check or a git hook has none."""
        self.lock = f"{self.run}/server.lock"
        self.running_mark = f"{short}.running"
        """A file that a server keeps locked. It is elsewhere, so it still tells of one whose folder was deleted."""

    def session_socket(self, uid: str) -> str:
        """That of a sandboxed session. Only Linux has those, and it allows a path four bytes more than macOS."""
        return f"{self.session_sockets}/{uid}/sock"

    def claim_state_folder(self) -> None:
        """Makes the folder, and marks it as this machine's whatever that is called later."""
        with contextlib.suppress(OSError):
            make_private_folder(self.state)
            if self._machine_link:
                os.symlink(os.path.basename(self.state), self._machine_link)

    def check_run_folder(self, *, create: bool = False) -> None:
        """Whoever controls the socket's folder can pose as the server, or type into the user's shells."""
        folders = [self.run] if self.run == self.state else [os.path.dirname(self.run), self.run]
        for folder in folders:
            try:
                if create:
                    make_private_folder(folder)
                found = os.lstat(folder)
            except OSError as error:
                if not create and isinstance(error, FileNotFoundError):
                    return
                raise CcmuxError(f"cannot use {folder}: {error.strerror}; fix it, or set CCMUX_HOME") from None
            if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
                raise CcmuxError(f"{folder} is not a folder of your own; remove it, or set CCMUX_HOME")
            if found.st_mode & 0o077:
                raise CcmuxError(f"{folder} is open to other users; run: chmod 700 {folder}")


def make_private_folder(path: str) -> None:
    """Like `os.makedirs`, which would give the mode only to the last folder."""
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
