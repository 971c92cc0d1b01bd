"""The words and numbers that describe a session, the same in every user interface."""

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux.states import State


def duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    if whole < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m"
    return f"{whole // 3600}h{whole // 60 % 60:02}m" if whole < 86400 else f"{whole // 86400}d{whole // 3600 % 24:02}h"


def count(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e3:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


def full_name(host: str | None, name: str) -> str:
    return f"{host}:{name}" if host else name


def state_name(info: SessionInfo) -> str:
    return "lost" if info.lost else info.state.value


def name_of(info: SessionInfo) -> str:
    return one_line(full_name(info.host, info.name))


def state_word(info: SessionInfo) -> str:
    """The state for a list that people read. Scripts get `state_name`."""
    if info.state is State.IDLE and info.unseen:
        return "done"
    return {State.AWAITING_CONFIRMATION: "waiting", State.ERROR: "failed"}.get(info.state) or state_name(info).replace(
        "_", " "
    )
