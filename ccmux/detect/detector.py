"""Ranks all the evidence about one session, and turns it into events."""

from collections import deque

import msgspec
from msgspec.structs import replace

from ccmux.detect.debouncer import Debouncer
from ccmux.detect.dialog_ids import DialogIds
from ccmux.detect.evidence.faults import Faults
from ccmux.detect.evidence.lines import at_shell_prompt, has_enter
from ccmux.detect.evidence.observations import Facts, Foreground, HookCall, Observation, StatusLine, StatusReport, Typed
from ccmux.detect.evidence.reading import BY_ACTIVITY, TTL, Dialog, Reading
from ccmux.detect.identify.recognition import Recogniser, Recognition
from ccmux.detect.identify.registry import Registry
from ccmux.detect.identify.run import STARTING, AgentRun
from ccmux.detect.sources.heuristics import Heuristics
from ccmux.detect.sources.self_reports import SelfReports
from ccmux.events import Confirmation, SessionEvent, SessionInfo
from ccmux.states import State
from ccmux.terminal.frame import Frame

_AFTER_A_KEY = 1.0
"""For this long a frame with the same text is still read, since a selection may be only a colour."""
_SAME_OUTPUT = 0.2


class _Saved(msgspec.Struct):
    forced: bool
    sighting: Recognition | None
    tracker: bytes
    claims: SelfReports


class Detector:
    """A pure state machine. Call `wake` when `deadline` comes; `agent` forces one kind's rules for good."""

    def __init__(self, registry: Registry, agent: str | None = None, *, now: float = 0.0) -> None:
        self.reading = STARTING
        """The latest verdict, before debouncing."""
        self.deadline: float | None = now + TTL
        self.departures = 0
        """How many times an agent has left the session."""
        self._faults = Faults()
        self._recogniser = Recogniser(registry, self._faults)
        self._claims = SelfReports()
        self._heuristics = Heuristics()
        self._dialogs = DialogIds()
        self._announcer = Debouncer()
        self._frame: Frame | None = None
        self._quiet_from = now + TTL
        self._resumed = False
        self.typed_at = float("-inf")
        self._early: deque[tuple[Observation, float]] = deque(maxlen=64)
        """What an agent said before it was recognised."""
        self._forced = agent is not None
        self._run: AgentRun | None = None
        self._left: AgentRun | None = None
        """The last agent to leave. It may only have been suspended."""
        self._left_at = float("-inf")
        self._outlived = False
        """Whether a shell went on after that agent."""
        if agent is not None:
            kind = registry.require(agent)
            self._run = AgentRun(kind, Recognition(kind.name), self._faults, now)

    @property
    def agent(self) -> str | None:
        if self._run:
            return self._run.kind.name
        entry = self._claims.entry
        return entry.tool if entry and self.reading.source == "file" else None

    @property
    def agent_pid(self) -> int | None:
        return self._run.sighting.pids[-1] if self._run and self._run.sighting.pids else None

    @property
    def confirmation(self) -> Confirmation | None:
        return self._dialogs.confirmation

    @property
    def errors(self) -> int:
        return self._faults.count

    def observe(self, observation: Observation, now: float) -> list[SessionEvent]:
        self.note(observation, now)
        return self.wake(now)

    def note(self, observation: Observation, now: float) -> None:
        """Takes in evidence, and leaves the verdict to the next `wake`."""
        match observation:
            case Frame():
                self._read(observation, now)
                return
            case Foreground(processes=()):
                return
            case Foreground():
                self._look(observation, now)
            case Typed(data):
                self._type(data, now)
            case HookCall(at=began) if began < self._left_at:
                return
            case HookCall() | StatusReport() | Facts() if self._run is None:
                self._early.append((observation, now))
        if isinstance(observation, StatusLine | StatusReport) and not (self._run and self._run.kind.exhaustive):
            self._dialogs.reported(now)
        self._claims.observe(observation, now)
        if self._run:
            self._run.observe(observation, now)

    def wake(self, now: float) -> list[SessionEvent]:
        self._recogniser.wake(now)
        self._follow(now)
        run = self._run
        self.reading = reading = self._decide(now)
        self._dialogs.update(reading, now)
        facts = run.facts(now) if run else Facts()
        events = self._announcer.update(self.agent, reading, self.confirmation, facts, now)
        times = (
            reading.until,
            self._quiet_from if reading is STARTING or self._resumed else None,
            run.deadline(now) if run else None,
            self._claims.deadline(now),
            self._recogniser.deadline,
            self._dialogs.deadline,
            self._announcer.deadline,
        )
        self.deadline = min((time for time in times if time is not None and time > now), default=None)
        return events

    def finish(self, now: float) -> list[SessionEvent]:
        """The session has ended. Gives the last facts, even of an agent that its wrapper outlived by a moment."""
        self.deadline = None
        run = self._run or (None if self._outlived else self._left)
        if run and run is self._left and self._frame:
            run.observe(self._frame, now)
        return self._announcer.tell(run.facts(now), now) if run else []

    def use(self, registry: Registry, now: float) -> list[SessionEvent]:
        for kind in registry:
            if kind is not self._recogniser.registry.get(kind.name):
                self._faults.forgive(kind.name)
        self._recogniser.registry = registry
        if (old := self._run) and (changed := registry.get(old.kind.name)) and changed != old.kind:
            self._run = AgentRun(changed, old.sighting, self._faults, now)
            self._run.take_over(old.save(), self.reading, old.facts(now), now)
            if self._frame:
                self._run.observe(self._recogniser.fresh(self._frame), now)
        self._recogniser.reconsider(now)
        return self.wake(now)

    def explain(self, now: float) -> list[Reading]:
        """The deciding reading, then the others that were weighed."""
        deciding = self._decide(now)
        others = self._claims.live(now) + (self._run.evidence(now) if self._run else [])
        if not (self._run and self._run.kind.exhaustive):
            others += [*filter(None, [self._claims.report]), *self._heuristics.evidence(now)]
        for kind in self._recogniser.registry:
            if reason := self._faults.reason(kind.name, now):
                others.append(Reading(state=State.UNKNOWN, confidence=0, source="screen", why=f"{kind.name} {reason}"))
        return [deciding, *(other for other in others if other != deciding)]

    def save(self) -> bytes:
        run = self._run
        saved = _Saved(self._forced, run.sighting if run else None, run.save() if run else b"", self._claims)
        return msgspec.msgpack.encode(saved)

    def restore(self, saved: bytes, info: SessionInfo, now: float) -> None:
        """Carries on from `info`, which was last published. `saved` may be older than that."""
        try:
            found = msgspec.msgpack.decode(saved, type=_Saved)
        except (msgspec.MsgspecError, ValueError):
            found = _Saved(self._forced, None, b"", SelfReports())
        self._claims = found.claims
        self._announcer.resume(info)
        self._dialogs = DialogIds(info.confirmation)
        self.reading = _published(info)
        self._resumed, self._quiet_from, self.deadline = True, now + TTL, now
        name = self._run.kind.name if self._run else info.agent if found.sighting or info.source != "file" else None
        if name and (kind := self._recogniser.registry.get(name)):
            sighting = found.sighting if found.sighting and found.sighting.name == kind.name else None
            self._forced |= found.forced and sighting is not None
            self._run = AgentRun(kind, sighting or Recognition(kind.name), self._faults, now)
            self._run.take_over(found.tracker if sighting else b"", self.reading, self._announcer.facts, now)
            self._recogniser.sighting = self._run.sighting

    def _read(self, frame: Frame, now: float) -> None:
        last, self._frame = self._frame, frame
        if self._resumed:
            self._heuristics.resume(frame, now, busy=self.reading.state.busy)
            self._resumed, self._quiet_from = False, now
        run = self._run
        if not (run and run.kind.exhaustive):
            self._heuristics.read(frame, now)
        self._dialogs.painted(frame, now)
        unchanged = last and now - self.typed_at > _AFTER_A_KEY and replace(last, runs=frame.runs) == frame
        if unchanged and (run is None or (run.kind.exhaustive and not self.confirmation)):
            return
        if not self._forced:
            self._recogniser.read(frame, now)
        if run:
            run.observe(self._recogniser.fresh(frame), now)
        self._outlived |= at_shell_prompt(frame)
        self._follow(now)

    def _look(self, foreground: Foreground, now: float) -> None:
        recogniser = self._recogniser
        if recogniser.foreground(foreground, now):
            self._claims.report = None
            self._early.clear()
        self._heuristics.foreground(recogniser.commands, now)
        self._follow(now)
        self._outlived |= recogniser.at_shell

    def _type(self, data: bytes, now: float) -> None:
        self.typed_at = now
        self._heuristics.typed(data, now)
        self._dialogs.typed(data, now)
        if self._run is None and has_enter(data):
            self._recogniser.entered()
            if self._recogniser.at_shell:
                # A program too brief to be seen in the foreground may have left these.
                self._claims.report = None
                self._early.clear()

    def _follow(self, now: float) -> None:
        """Starts and ends runs as the recogniser sees agents come and go."""
        sighting, run = self._recogniser.sighting, self._run
        if run and sighting and (sighting.name == run.kind.name if self._forced else sighting.continues(run.sighting)):
            run.sighting = sighting
            return
        if self._forced:
            if run and run.sighting.pids:
                run.sighting = Recognition(run.kind.name)
            return
        left = self._left
        if run:
            self._leave(run, now)
        if sighting is None or (kind := self._recogniser.registry.get(sighting.name)) is None:
            return
        if left and left.kind is kind and left.sighting.pids and sighting.continues(left.sighting):
            self._run = left
            self._recogniser.forget_old_lines()
        else:
            self._run = AgentRun(kind, sighting, self._faults, now)
        while self._early:
            self._run.observe(*self._early.popleft())
        if self._frame:
            self._run.observe(self._recogniser.fresh(self._frame), now)

    def _leave(self, run: AgentRun, now: float) -> None:
        self._run, self._left, self._left_at = None, run, now
        self._outlived = self._frame is not None and at_shell_prompt(self._frame)
        self.departures += 1
        self._claims.forget_program()
        self._quiet_from = now
        self._heuristics = Heuristics()
        self._heuristics.foreground(self._recogniser.commands, now)
        if self._frame:
            self._frame = replace(self._frame, title="")
            self._heuristics.resume(self._frame, now, busy=False)

    def _decide(self, now: float) -> Reading:
        run = self._run
        own = run.reading(now) if run else None
        if own and own.state is State.AWAITING_CONFIRMATION:
            return own
        if claims := self._claims.live(now):
            return replace(claims[0], draft=own.draft if own else None)
        if own and run and run.kind.exhaustive:
            return own
        if self._claims.report:
            return self._claims.report
        if self._resumed and now < self._quiet_from:
            return self.reading
        if own and own.source != "decay":
            return own
        guess = self._heuristics.evidence(now)[0]
        if guess.confidence > BY_ACTIVITY:
            return guess
        if own:
            return own
        # The output that carried a status is not also a sign of life after it.
        if (lapsed := self._claims.lapsed(now)) and (
            self._heuristics.output_at < lapsed[0] - (TTL - _SAME_OUTPUT if guess.state.busy else 0)
        ):
            return lapsed[1]
        return STARTING if guess.state is State.IDLE and self.reading is STARTING and now < self._quiet_from else guess


def _published(info: SessionInfo) -> Reading:
    dialog = msgspec.convert(info.confirmation, Dialog, from_attributes=True) if info.confirmation else None
    return Reading(
        state=info.state,
        description=info.description,
        confidence=info.confidence,
        source=info.source,
        why="the last server said so",
        dialog=dialog,
    )
