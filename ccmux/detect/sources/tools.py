"""The short form of rule file: a few regexes over the lines that a tool prints."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, msgpack
from msgspec.structs import replace

from ccmux.detect.evidence.commands import Command
from ccmux.detect.evidence.lines import Echo, OldLines, has_enter
from ccmux.detect.evidence.observations import Facts, Observation, Process, Typed
from ccmux.detect.evidence.reading import BY_RULE, TTL, Reading, Tracker, decayed
from ccmux.detect.identify.registry import is_named
from ccmux.rules.pattern import Pattern
from ccmux.states import State
from ccmux.terminal.frame import Frame


class ToolRules(Struct, frozen=True, kw_only=True):
    name: str
    process_names: tuple[str, ...] = ()
    command_regex: Pattern | None = None
    match_regex: Pattern | None = None
    active_regex: Pattern | None = None
    idle_regex: Pattern | None = None
    error_regex: Pattern | None = None
    confidence: Annotated[float, Meta(ge=0, le=1)] = BY_RULE
    ttl_seconds: Annotated[float, Meta(gt=0, le=86400)] = TTL

    def __post_init__(self) -> None:
        if not (self.process_names or self.command_regex or self.match_regex):
            raise ValueError("nothing selects this rule; add process_names or match_regex")
        if any("," in name or " " in name for name in self.process_names):
            raise ValueError("process_names holds a comma or a space; write several names as a list: [one, two]")
        for key in ("command_regex", "match_regex", "active_regex", "idle_regex", "error_regex"):
            if (pattern := getattr(self, key)) and pattern.search("") and pattern.search("\0"):
                raise ValueError(f"{key} matches every line; remove it, or look for a stray | or *")

    @property
    def exhaustive(self) -> bool:
        return False

    def runs_as(self, command: Command) -> bool:
        script = command.program.rpartition(".")[0] if command.launcher else ""
        return script in self.process_names or is_named(command, self.process_names, self.command_regex)

    def shows(self, frame: Frame, processes: Sequence[Process]) -> bool:
        pattern = self.match_regex
        rows = range(len(frame.lines))
        return pattern is not None and any(pattern.search(line) for row in rows if (line := _line(frame, row)))

    def tracker(self) -> Tracker:
        return ToolTracker(self)


def _line(frame: Frame, row: int) -> str:
    line = frame.lines[row]
    return frame.before_cursor if row == frame.cursor_row and len(frame.before_cursor) > len(line) else line


class ScreenTracker:
    """Holds the latest reading of the screen, which decays when its time is up."""

    def __init__(self) -> None:
        self._reading: Reading | None = None

    def reading(self, now: float) -> Reading | None:
        found = self._reading
        return decayed(found) if found and found.until is not None and now >= found.until else found

    def evidence(self, now: float) -> list[Reading]:
        return [found] if (found := self.reading(now)) else []

    def facts(self) -> Facts:
        return Facts()

    def deadline(self, now: float) -> float | None:
        until = self._reading.until if self._reading else None
        return until if until is not None and until > now else None

    def save(self) -> bytes:
        return msgpack.encode(self._reading)

    def restore(self, saved: bytes) -> None:
        self._reading = msgpack.decode(saved, type=Reading | None)


class ToolTracker(ScreenTracker):
    def __init__(self, rules: ToolRules) -> None:
        super().__init__()
        self._rules = rules
        self._patterns = [
            (state, pattern)
            for state, pattern in (
                (State.ERROR, rules.error_regex),
                (State.ACTIVE, rules.active_regex),
                (State.IDLE, rules.idle_regex),
            )
            if pattern
        ]
        self._echo = Echo()
        self._old = OldLines()
        self._prompt = ""
        """The prompt that the user is typing at. What follows it is theirs, and no evidence."""
        self._drafting = False
        self._verdicts: dict[str, Reading | None] = {}

    def observe(self, observation: Observation, now: float) -> None:
        if isinstance(observation, Typed):
            self._echo.typed(observation.data, now)
            self._drafting = True
            if self._prompt and has_enter(observation.data):
                self._old.seal()
                self._prompt = ""
        elif isinstance(observation, Frame):
            self._read(observation, now)

    def _read(self, frame: Frame, now: float) -> None:
        is_output = self._echo.is_output(frame, now)
        if self._prompt and (not is_output or (self._drafting and frame.before_cursor.startswith(self._prompt))):
            return
        row, found = self._newest(frame)
        self._prompt, self._drafting = "", False
        if found and found.state is State.IDLE:
            self._old.mark(frame, row)
            self._prompt = frame.before_cursor if row == frame.cursor_row else ""
        elif found:
            last = self._reading
            refreshed = is_output or last is None or last.state is not found.state
            found = replace(found, until=now + self._rules.ttl_seconds if refreshed or not last else last.until)
        self._reading = found

    def _newest(self, frame: Frame) -> tuple[int, Reading | None]:
        known, self._verdicts = self._verdicts, {}
        for row in reversed(range(self._old.count(frame), len(frame.lines))):
            if line := _line(frame, row):
                found = self._verdicts[line] = known[line] if line in known else self._judge(line)
                if found:
                    return row, found
        return 0, None

    def _judge(self, line: str) -> Reading | None:
        for state, pattern in self._patterns:
            if match := pattern.search(line):
                return Reading(
                    state=state,
                    description=match.groupdict().get("description") or "",
                    confidence=self._rules.confidence,
                    source="screen",
                    why=f"{self._rules.name}: {state}_regex matches the newest line",
                )
        return None
