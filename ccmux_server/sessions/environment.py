"""The variables that a session's program gets."""

import os
import pwd
from collections.abc import Mapping

import ccmux
from ccmux.base.paths import Paths
from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError
from ccmux_server.system import ssh_agent

# A program that found these would take ccmux for the terminal that `ccmux new` was typed in.
_OUTER_PREFIXES = (
    "TMUX",
    "ZELLIJ",
    "KITTY_",
    "WEZTERM_",
    "GHOSTTY_",
    "ITERM_",
    "ALACRITTY_",
    "KONSOLE_",
    "LC_TERMINAL",
)
_OUTER_NAMES = {"STY", "WINDOW", "COLUMNS", "LINES", "TERMCAP", "VTE_VERSION", "WT_SESSION", "TERM_SESSION_ID"}


def minimal() -> dict[str, str]:
    """For a client that gives none. The server's own variables are those of whoever happened to start it."""
    user = pwd.getpwuid(os.getuid())
    return {
        "HOME": os.environ.get("HOME", user.pw_dir),
        "USER": user.pw_name,
        "LOGNAME": user.pw_name,
        "SHELL": user.pw_shell or "/bin/sh",
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
    }


def for_program(given: Mapping[str, str], uid: str, folder: str, paths: Paths) -> dict[str, str]:
    env = {}
    for name, value in given.items():
        if not name or "=" in name or "\0" in name + value:
            raise CcmuxError(f"{name[:80]!r} cannot be an environment variable")
        if name not in _OUTER_NAMES and not name.startswith(_OUTER_PREFIXES):
            env[from_wire(name)] = from_wire(value)
    ssh_agent.point(paths, uid, env.get("SSH_AUTH_SOCK"))
    return env | {
        "CCMUX_SESSION": uid,
        "TERM": "xterm-256color",
        "TERM_PROGRAM": "ccmux",
        "TERM_PROGRAM_VERSION": ccmux.__version__,
        "SSH_AUTH_SOCK": ssh_agent.link_of(paths, uid),
        "PWD": folder,
    }
