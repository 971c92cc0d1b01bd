"""The words and numbers that describe a session, the same in every user interface."""

import time

from ccmux.base.text import one_line
from ccmux.events import Confirmation, SessionInfo, TaskInfo
from ccmux.states import State

ATTENTION_MARKS = {"waiting": "◆", "failed": "✗", "done": "✓"}


def duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    if whole < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m"
    return f"{whole // 3600}h{whole // 60 % 60:02}m" if whole < 86400 else f"{whole // 86400}d{whole // 3600 % 24:02}h"


def age(at: float, now: float) -> str:
    """How long ago, or the date if that is over a week."""
    return f"{duration(now - at)} ago" if now - at < 7 * 86400 else time.strftime("%Y-%m-%d", time.localtime(at))


def count(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e3:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"


def context_gauge(info: SessionInfo) -> str:
    """How full the context is: `42%`, or `84.0k` where the window's size is not known. Empty if nothing is."""
    if info.context_tokens is None:
        return ""
    if not info.context_window:
        return count(info.context_tokens)
    return f"{round(100 * info.context_tokens / info.context_window)}%"


def reset_time(info: SessionInfo | TaskInfo, now: float) -> str:
    """When the usage limit ends, on this machine's clock: `resets 15:00`, or `resets Dec 28 15:00`. Else empty."""
    if info.resets_at is None:
        return ""
    reset = time.localtime(info.resets_at)
    today = reset[:3] == time.localtime(now)[:3]
    day = "" if today else f"{time.strftime('%b', reset)} {reset.tm_mday} "
    return f"{'resets' if info.resets_at > now else 'was reset'} {day}{time.strftime('%H:%M', reset)}"


def is_being_checked(info: SessionInfo) -> bool:
    """Whether its agent rests while a task's check or a merge is under way."""
    return info.work in ("checking", "merging") and not info.state.busy


def is_busy(info: SessionInfo) -> bool:
    return info.state.busy or is_being_checked(info)


def since(info: SessionInfo) -> float:
    """When it began to be as `state_word` says."""
    return (
        info.attention_since
        if info.attention_since and (info.attention or is_being_checked(info))
        else info.state_since
    )


def doing(info: SessionInfo, now: float) -> str:
    """Why it needs the user, or else what it does or last said. A narrow column must not cut off a limit's reset."""
    parts: list[str | None]
    if info.attention in ("waiting", "failed"):
        parts = [info.attention_reason]
    elif is_being_checked(info):
        parts = [f"into {info.work_target}" if info.work_target else "its task’s check runs"]
    elif info.state is State.IDLE or info.attention:
        said = info.description if info.state is State.IDLE else None
        parts = ["merged" * (info.work == "merged"), said or info.last_answer or info.attention_reason]
    else:
        parts = [info.description]
    ended = state_name(info) if info.attention and info.state is State.EXITED else ""
    return " · ".join(filter(None, (reset_time(info, now), *parts, ended)))


def full_name(host: str | None, name: str) -> str:
    return f"{host}:{name}" if host else name


def state_name(info: SessionInfo) -> str:
    return "lost" if info.lost else info.state.value


def name_of(info: SessionInfo) -> str:
    return one_line(full_name(info.host, info.name))


def request_title(info: SessionInfo, request: Confirmation) -> str:
    kinds = {"permission": "asks for permission", "question": "has a question", "plan": "has a plan"}
    return f"{name_of(info)} {kinds.get(request.kind, 'needs an answer')}"


def state_word(info: SessionInfo) -> str:
    """The state for a list that people read. Scripts get `state_name`."""
    if info.attention:
        return info.attention
    if info.work and is_being_checked(info):
        return info.work
    words = {State.AWAITING_CONFIRMATION: "waiting", State.ERROR: "error"}
    return words.get(info.state) or state_name(info).replace("_", " ")
