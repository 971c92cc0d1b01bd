"""The shared status file, in which any tool may say what it is doing."""

import contextlib
import os
import re
import time
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from ccmux.base.paths import Paths
from ccmux.base.text import one_line
from ccmux.config import userfiles
from ccmux.config.values import BadValue, convert, fold
from ccmux.errors import CcmuxError
from ccmux.events import ProjectStatus
from ccmux.formats import projects
from ccmux.states import State

MAX_ENTRIES = 1000
_CONFIDENCE = 0.99
_MAX_TTL_MS = 10 * 365 * 86_400_000
_MAX_CLOCK_SKEW_S = 60
_MAX_WRITE_S = 1.0
_MAX_PROBLEMS = 3
_UNIX_TIME = re.compile(r"(\d{10}(?:\.\d+)?)|(\d{13})", re.ASCII)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_STATES = {fold(state): state for state in State if state not in (State.STARTING, State.EXITED)}


class _WrittenEntry(Struct, frozen=True, kw_only=True):
    tool: str = ""
    state: str
    description: str = ""
    pane_id: str = ""
    project: str = ""
    ttl_ms: Annotated[float, Meta(ge=0)] = 2000
    at: str = ""
    needs_input: bool = False


class SharedStatusEntry(Struct, frozen=True):
    """`status.project` is empty if the entry names none. It holds from `at` to `until`, in Unix time."""

    status: ProjectStatus
    at: float
    until: float


def parse(text: str, *, written_at: float, home: str) -> tuple[list[SharedStatusEntry], list[BadValue]]:
    """The good entries, and an error for each bad one. Raises `BadValue` if the whole file is unreadable."""
    entries, errors = [], []
    for index, item in enumerate(_items(userfiles.parse_json(text))):
        try:
            entries.append(_entry(convert(item, _WrittenEntry, ignore_unknown=True), written_at, home))
        except BadValue as error:
            errors.append(BadValue(f"tools[{index}]: {error}"))
    return entries, errors


def _items(document: Any) -> list[Any]:
    keys = document if isinstance(document, dict) else ()
    found = [document[key] for key in keys if fold(key) == "tools"]
    if len(found) != 1 or not isinstance(found[0], list | dict | None):
        raise BadValue('expected one key "tools" with a list of entries, as in {"tools": [{"state": "active", …}]}')
    items = [found[0]] if isinstance(found[0], dict) else [item for item in found[0] or () if item is not None]
    if len(items) > MAX_ENTRIES:
        raise BadValue(f"tools has over {MAX_ENTRIES} entries; drop those that have run out")
    return items


def _entry(written: _WrittenEntry, written_at: float, home: str) -> SharedStatusEntry:
    if (state := _STATES.get(fold(written.state))) is None:
        raise BadValue(f"state: unknown value {written.state[:40]!r}; use one of {', '.join(_STATES.values())}")
    if written.needs_input:
        state = State.AWAITING_CONFIRMATION
    pane_id, project = _text(written.pane_id, 200), _project(written.project, home)
    if not (pane_id or project):
        raise BadValue("it has neither pane_id nor project; add one")
    at = _time(written.at.strip()) if written.at.strip() else written_at
    if at > written_at + _MAX_CLOCK_SKEW_S:  # a local time that is marked as UTC would hold for hours
        at = written_at
    ttl_ms = written.ttl_ms and max(1, round(min(written.ttl_ms, _MAX_TTL_MS)))
    status = ProjectStatus(
        tool=_text(written.tool, 64) or None,
        state=projects.coarse(state),
        description=_text(written.description, 200),
        confidence=_CONFIDENCE,
        source="file",
        pane_id=pane_id or None,
        project=project,
        ttl_ms=int(ttl_ms),
        at=projects.timestamp(at),
        needs_input=state is State.AWAITING_CONFIRMATION,
        detail=state,
    )
    return SharedStatusEntry(status, at, at + (ttl_ms or _MAX_TTL_MS) / 1000)


def _text(text: str, limit: int) -> str:
    """A writer that cuts its text by UTF-16 units may leave half a character, which no encoder takes."""
    return one_line(_LONE_SURROGATE.sub("\ufffd", _COLOUR.sub("", text)), limit)


def _project(written: str, home: str) -> str:
    if not (path := written.strip()):
        return ""
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    if os.path.isabs(path) and len(path) <= 4096:
        with contextlib.suppress(CcmuxError):
            return projects.project_of(path)
    raise BadValue(f"project: {written[:80]!r} is not a whole path; start it with / or ~/")


def _time(text: str) -> float:
    if found := _UNIX_TIME.fullmatch(text):
        return float(found[1]) if found[1] else int(found[2]) / 1000
    try:
        moment = datetime.fromisoformat(re.sub(r" ?(?:UTC|GMT)$", "Z", text.upper()))
    except ValueError:
        raise BadValue(f"at: {text[:40]!r} is not a time such as 2025-10-27T07:41:32Z") from None
    if moment.tzinfo is None:
        raise BadValue(f"at: {text[:40]!r} has no time zone; add Z or an offset such as +02:00")
    return max(0.0, moment.timestamp())


class SharedStatusFile:
    """The entries of the last whole version of the file, and the `problems` with the present one."""

    def __init__(self, paths: Paths) -> None:
        self.entries: list[SharedStatusEntry] = []
        self.problems: list[str] = []
        self._paths = paths
        self._stamp: userfiles.Stamp = None
        self._whole = True

    @property
    def being_written(self) -> bool:
        """The file is broken, but so new that its writer may not have finished."""
        return not self._whole and self._stamp is not None and abs(time.time() - self._stamp[2] / 1e9) < _MAX_WRITE_S

    def live(self, now: float) -> list[SharedStatusEntry]:
        return [entry for entry in self.entries if now < entry.until]

    def refresh(self) -> bool:
        """Reads the file if it has changed, and says whether it had."""
        path = self._paths.shared_status
        if (stamp := userfiles.stamp(path)) == self._stamp:
            return False
        self._stamp, self._whole = stamp, True
        errors: list[BadValue] = []
        try:
            if stamp is None:
                self.entries = []
            elif (text := userfiles.read_text(path)).strip():
                self.entries, errors = parse(text, written_at=stamp[2] / 1e9, home=self._paths.home)
        except BadValue as error:
            errors, self._whole = [error], False
        self.problems = [_text(str(userfiles.problem(path, fault)), 1000) for fault in errors[:_MAX_PROBLEMS]]
        return True
