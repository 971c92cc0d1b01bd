"""The escape sequences for the terminal's window title and for notifications."""

import os

from ccmux.base.text import one_line


def title(waiting: int, text: str) -> bytes:
    line = one_line(f"[{waiting} waiting] {text}" if waiting else text, 300)
    return b"\x1b]2;%b\x1b\\" % line.encode()


def notification(method: str, heading: str, text: str) -> bytes:
    """`method` is the config's `notify.terminal`. The bell goes with the others, since it also marks the tab."""
    if method == "auto":
        method = _suited_to_terminal()
    heading, text = one_line(heading, 100), one_line(text, 200)
    if method == "osc9":
        # A number in front would make it another command, such as a progress bar.
        return f"\x1b]9;ccmux: {heading}: {text}\x1b\\\a".encode()
    if method == "osc777":
        return f"\x1b]777;notify;ccmux: {heading.replace(';', ',')};{text.replace(';', ',')}\x1b\\\a".encode()
    return b"\a" if method == "bell" else b""


def _suited_to_terminal() -> str:
    program, term = os.environ.get("TERM_PROGRAM", "").lower(), os.environ.get("TERM", "")
    if program in ("iterm.app", "wezterm", "ghostty") or term in ("xterm-kitty", "xterm-ghostty"):
        return "osc9"
    return "osc777" if term.startswith(("foot", "rxvt")) else "bell"
