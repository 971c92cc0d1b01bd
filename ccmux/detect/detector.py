"""Ranks all the evidence about one session, and turns it into events."""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf

import msgspec
from msgspec.structs import replace

from ccmux.detect.backoff import FailureBackoff
from ccmux.detect.commands import Command, is_part_of_sandbox, runs_setup
from ccmux.detect.debouncer import Debouncer
from ccmux.detect.dialog_ids import DialogIds
from ccmux.detect.heuristics import Heuristics
from ccmux.detect.limit_reset import LimitReset
from ccmux.detect.lines import at_shell_prompt, has_enter, has_same_words
from ccmux.detect.observations import Facts, Foreground, HookCall, Observation, StatusLine, StatusReport, Typed
from ccmux.detect.reading import ACTIVITY_CONFIDENCE, Dialog, ErrorCause, Reading
from ccmux.detect.recognition import Recogniser, Recognition
from ccmux.detect.registry import AgentKind, ProgramKind, Registry
from ccmux.detect.requests import FoundRequest, OpenRequests
from ccmux.detect.run import STARTING, AgentRun
from ccmux.detect.self_reports import SelfReports
from ccmux.detect.tool_calls import ToolCall, ToolCalls
from ccmux.detect.unknown_screen import UNKNOWN_SCREEN, UnknownScreen
from ccmux.events import AgentExited, Confirmation, SessionEvent, SessionInfo
from ccmux.rules.schema import STATUS_TTL_S
from ccmux.states import State
from ccmux.terminal.frame import Frame

_REREAD_AFTER_KEY_S = 1.0
"""For this long a frame with the same text is still read, since a selection may be only a colour."""
_SAME_OUTPUT_S = 0.2
_SETTING_UP = Reading(
    state=State.STARTING, description="setting up", confidence=1.0, source="setup", why="the worktree's set-up runs"
)


class _SavedDetector(msgspec.Struct, rename={"recognition": "sighting", "self_reports": "claims"}):
    """The keeper holds this across an upgrade, so the encoded names must stay."""

    forced: bool
    recognition: Recognition | None
    tracker: bytes
    self_reports: SelfReports
    requests: tuple[ToolCall, ...] = ()


class Detector:
    """Reads no clock: call `wake` when `deadline` comes. Naming an `agent` uses its rules whatever runs.

    `unix_time` turns a time on its clock into Unix time. Without it, a time of day on the screen is not read.
    """

    def __init__(
        self,
        registry: Registry,
        agent: str | None = None,
        *,
        now: float = 0.0,
        unix_time: Callable[[float], float] | None = None,
    ) -> None:
        self.reading = STARTING
        """The latest verdict, before debouncing."""
        self.deadline: float | None = now + STATUS_TTL_S
        self.departures = 0
        """How many times an agent has left the session."""
        self.exited_agent: str | None = None
        """The latest agent to leave that could have been given prompts. Its event follows a moment later."""
        self.setting_up = False
        """While a worktree's set-up runs in the program's place, nothing that it runs or prints is evidence."""
        self.waits_for_sandbox = False
        """The sandbox is being made, and the program has yet to start in it."""
        self._backoff = FailureBackoff()
        self._recogniser = Recogniser(registry, self._backoff)
        self._self_reports = SelfReports()
        self._heuristics = Heuristics()
        self._dialogs = DialogIds()
        self._requests = OpenRequests()
        self._debouncer = Debouncer()
        self._unknown_screen = UnknownScreen()
        self._limit_reset = LimitReset(unix_time)
        self._frame: Frame | None = None
        self._quiet_from = now + STATUS_TTL_S
        self._resumed = False
        self.typed_at = -inf
        self._before_recognition: deque[tuple[Observation, float]] = deque(maxlen=64)
        """Reports that came before their agent was recognised, to be given to its tracker then."""
        self._exits: list[AgentExited] = []
        self._one_shot = False
        """Whether the latest agent was run for one job, as with `--version`, so that no prompt can be meant for it."""
        self._forced = agent is not None
        self._run: AgentRun | None = None
        self._departed: AgentRun | None = None
        """The last agent to leave. It may only have been suspended."""
        self._departed_at = -inf
        self._shell_continued = False
        """Whether the session returned to a shell after that agent."""
        if agent is not None:
            kind = registry.require(agent)
            self._run = AgentRun(kind, Recognition(kind.name), self._backoff, now)

    @property
    def agent(self) -> str | None:
        if self._run:
            return self._run.kind.name
        entry = self._self_reports.entry
        return entry.tool if entry and self.reading.source == "file" else None

    @property
    def agent_pid(self) -> int | None:
        return self._run.recognition.pids[-1] if self._run and self._run.recognition.pids else None

    @property
    def sees_agent(self) -> bool:
        """False where an agent's rules are forced on a session in which its process has not been found."""
        return self._recogniser.recognition is not None

    @property
    def foreground_pid(self) -> int | None:
        """The first process that had the terminal when it was last looked at."""
        return self._recogniser.commands[0].process.pid if self._recogniser.commands else None

    @property
    def confirmation(self) -> Confirmation | None:
        return self._dialogs.confirmation

    @property
    def request(self) -> FoundRequest:
        """What is known of the request that `confirmation` shows."""
        return self._requests.finding if self.confirmation and self.confirmation.options else FoundRequest()

    @property
    def errors(self) -> int:
        return self._backoff.count

    def observe(self, observation: Observation, now: float) -> list[SessionEvent]:
        self.note(observation, now)
        return self.wake(now)

    def note(self, observation: Observation, now: float) -> None:
        """Takes in evidence, and leaves the verdict to the next `wake`."""
        if isinstance(observation, Foreground) and observation.processes:
            if is_part_of_sandbox(observation.processes[0]):
                self.waits_for_sandbox = not self._recogniser.commands
                return
            if self.waits_for_sandbox:
                self.waits_for_sandbox, self._quiet_from = False, now + STATUS_TTL_S
            self._note_setup(runs_setup(observation.processes[0]), now)
        match observation:
            case Frame() if self.setting_up:
                self._frame, self._resumed = observation, False
                return
            case Foreground() | StatusLine() if self.setting_up:
                return
            case Frame():
                self._note_frame(observation, now)
                return
            case Foreground(processes=()):
                return
            case Foreground():
                self._note_foreground(observation, now)
            case Typed(data):
                self._note_input(data, now)
            case ToolCalls():
                self._requests.note_transcript(observation)
                return
            case HookCall(at=began) if began < self._departed_at:
                return
            case HookCall() | StatusReport() | Facts() if self._run is None:
                self._before_recognition.append((observation, now))
        if isinstance(observation, StatusLine | StatusReport) and not (self._run and self._run.kind.exhaustive):
            self._dialogs.reported(now)
        self._self_reports.observe(observation, now)
        if self._run:
            self._tell(self._run, observation, now)

    def only_animates(self, frame: Frame, now: float) -> bool:
        """Whether a working agent has moved nothing but symbols and digits since the last frame that was noted."""
        if not (self._run and self._run.kind.exhaustive and self.reading.state.busy and self._frame):
            return False
        return not self._resumed and now - self.typed_at > _REREAD_AFTER_KEY_S and has_same_words(self._frame, frame)

    def wake(self, now: float) -> list[SessionEvent]:
        self._recogniser.wake(now)
        self._update_run(now)
        run = self._run
        was, reading = self.reading.state, self._requests.identified(self._decide(now))
        self.reading = reading
        if reading.state is not was and reading.state in (State.IDLE, State.ERROR):
            self._requests.come_to_rest(now)
        self._dialogs.update(reading, now)
        facts = run.facts(now) if run else Facts()
        resets_at = self._limit_reset.time(reading, facts, now)
        events = self._debouncer.update(self.agent, reading, self.confirmation, facts, now, resets_at)
        events += self._exits
        self._exits = []
        times = (
            reading.until,
            self._quiet_from if reading is STARTING or self._resumed else None,
            run.deadline(now) if run else None,
            self._self_reports.deadline(now),
            self._recogniser.deadline,
            self._dialogs.deadline,
            self._unknown_screen.deadline(now),
            self._debouncer.deadline,
        )
        self.deadline = min((time for time in times if time is not None and time > now), default=None)
        return events

    def finish(self, now: float) -> list[SessionEvent]:
        """The session has ended. Gives the last facts, even if the agent left just before its launcher did."""
        self.deadline = None
        run = self._run or (None if self._shell_continued else self._departed)
        if run and run is self._departed and self._frame:
            run.observe(self._frame, now)
        return self._debouncer.report_facts(run.facts(now), now) if run else []

    def use(self, registry: Registry, now: float) -> list[SessionEvent]:
        """Switches to rules that have been reloaded."""
        for kind in registry:
            if kind is not self._recogniser.registry.get(kind.name):
                self._backoff.reset(kind.name)
        self._recogniser.registry = registry
        if (old := self._run) and (changed := registry.get(old.kind.name)) and changed != old.kind:
            self._run = AgentRun(changed, old.recognition, self._backoff, now)
            self._run.restore(old.save(), self.reading, old.facts(now), now)
            if self._frame:
                self._run.observe(self._recogniser.without_old_lines(self._frame), now)
        self._recogniser.reconsider(now)
        return self.wake(now)

    def explain(self, now: float) -> list[Reading]:
        """The deciding reading, then the others that were weighed."""
        deciding = self._decide(now)
        others = self._self_reports.live(now) + (self._run.evidence(now) if self._run else [])
        if not (self._run and self._run.kind.exhaustive):
            others += [*filter(None, [self._self_reports.report]), *self._heuristics.evidence(now)]
        for kind in self._recogniser.registry:
            if reason := self._backoff.reason(kind.name, now):
                others.append(Reading(state=State.UNKNOWN, confidence=0, source="screen", why=f"{kind.name} {reason}"))
        return [deciding, *(other for other in others if other != deciding)]

    def save(self) -> bytes:
        run = self._run
        recognition, tracker = (run.recognition, run.save()) if run else (None, b"")
        saved = _SavedDetector(self._forced, recognition, tracker, self._self_reports, self._requests.save())
        return msgspec.msgpack.encode(saved)

    def restore(self, saved: bytes, info: SessionInfo, now: float) -> None:
        """Carries on from `info`, which was last published. `saved` may be older than that."""
        try:
            found = msgspec.msgpack.decode(saved, type=_SavedDetector)
        except (msgspec.MsgspecError, ValueError):
            found = _SavedDetector(self._forced, None, b"", SelfReports())
        self._self_reports = found.self_reports
        self._debouncer.resume(info)
        self._limit_reset.restore(info.resets_at)
        self._dialogs = DialogIds(info.confirmation)
        self._requests = OpenRequests(found.requests)
        self._unknown_screen = UnknownScreen(is_reported=info.source == UNKNOWN_SCREEN.source)
        self.reading = _reading_of(info)
        self.setting_up = info.source == _SETTING_UP.source
        self._resumed, self._quiet_from, self.deadline = True, now + STATUS_TTL_S, now
        name = self._run.kind.name if self._run else info.agent if found.recognition or info.source != "file" else None
        if name == info.exited_agent and not (found.recognition or self._run):  # its exit was told before the new state
            name = None
        if name and (kind := self._recogniser.registry.get(name)):
            recognition = found.recognition if found.recognition and found.recognition.name == kind.name else None
            self._forced |= found.forced and recognition is not None
            self._run = AgentRun(kind, recognition or Recognition(kind.name), self._backoff, now)
            self._run.restore(found.tracker if recognition else b"", self.reading, self._debouncer.facts, now)
            self._recogniser.recognition = self._run.recognition

    def _tell(self, run: AgentRun, observation: Observation, now: float) -> None:
        run.observe(observation, now)
        if isinstance(observation, HookCall) and isinstance(run.kind, AgentKind) and (hooks := run.kind.rules.hooks):
            self._requests.note_hook(observation, hooks.event_names)

    def _note_frame(self, frame: Frame, now: float) -> None:
        last, self._frame = self._frame, frame
        if self._resumed:
            self._heuristics.resume(frame, now, busy=self.reading.state.busy)
            self._resumed, self._quiet_from = False, now
        run = self._run
        if not (run and run.kind.exhaustive):
            self._heuristics.read(frame, now)
        self._dialogs.painted(frame, now)
        unchanged = last and now - self.typed_at > _REREAD_AFTER_KEY_S and replace(last, runs=frame.runs) == frame
        if unchanged and (run is None or (run.kind.exhaustive and not self.confirmation)):
            return
        if not self._forced:
            self._recogniser.read(frame, now)
        if run:
            run.observe(self._recogniser.without_old_lines(frame), now)
        self._shell_continued |= at_shell_prompt(frame)
        self._update_run(now)

    def _note_setup(self, runs: bool, now: float) -> None:
        ended, self.setting_up = self.setting_up and not runs, runs
        if ended:
            self.reading, self._quiet_from, self._heuristics = STARTING, now + STATUS_TTL_S, Heuristics()
            frame, self._frame = self._frame, None
            if frame:
                self._note_frame(frame, now)

    def _note_foreground(self, foreground: Foreground, now: float) -> None:
        recogniser = self._recogniser
        if recogniser.foreground(foreground, now):
            self._self_reports.report = None
            self._before_recognition.clear()
        self._heuristics.foreground(recogniser.commands, now)
        self._update_run(now)
        self._shell_continued |= recogniser.at_shell

    def _note_input(self, data: bytes, now: float) -> None:
        self.typed_at = now
        self._heuristics.typed(data, now)
        self._dialogs.typed(data, now)
        self._unknown_screen.typed(data, now)
        if self._run is None and has_enter(data):
            self._recogniser.command_entered()
            if self._recogniser.at_shell:
                # A program too brief to be seen in the foreground may have left these.
                self._self_reports.report = None
                self._before_recognition.clear()

    def _update_run(self, now: float) -> None:
        """Starts and ends runs as the recogniser sees agents come and go."""
        recognition, run = self._recogniser.recognition, self._run
        if self._forced:
            if run and recognition and recognition.name == run.kind.name:
                run.recognition = recognition
            elif run and run.recognition.pids:
                self._note_exit(run, now)
                run.recognition = Recognition(run.kind.name)
            return
        if run and recognition and recognition.continues(run.recognition):
            run.recognition = recognition
            return
        left = self._departed
        if run:
            self._end_run(run, now)
        if recognition is None or (kind := self._recogniser.registry.get(recognition.name)) is None:
            return
        if left and left.kind is kind and left.recognition.pids and recognition.continues(left.recognition):
            self._run = left
            self._recogniser.forget_old_lines()
        else:
            self._run = AgentRun(kind, recognition, self._backoff, now)
            self._one_shot = _is_one_shot(kind, recognition, self._recogniser.commands)
        while self._before_recognition:
            self._tell(self._run, *self._before_recognition.popleft())
        if self._frame:
            self._run.observe(self._recogniser.without_old_lines(self._frame), now)

    def _note_exit(self, run: AgentRun, now: float) -> None:
        self.departures += 1
        self._requests = OpenRequests()
        if isinstance(run.kind, AgentKind) and not self._one_shot:
            self.exited_agent = run.kind.name
            self._exits.append(AgentExited(at=now, agent=run.kind.name, session_id=run.facts(now).session_id))

    def _end_run(self, run: AgentRun, now: float) -> None:
        self._run, self._departed, self._departed_at = None, run, now
        self._shell_continued = self._frame is not None and at_shell_prompt(self._frame)
        self._note_exit(run, now)
        self._self_reports.forget_program()
        self._quiet_from = now
        self._heuristics = Heuristics()
        self._heuristics.foreground(self._recogniser.commands, now)
        if self._frame:
            self._frame = replace(self._frame, title="")
            self._heuristics.resume(self._frame, now, busy=False)

    def _decide(self, now: float) -> Reading:
        if self.setting_up:
            return _SETTING_UP
        if self.waits_for_sandbox:
            return STARTING
        run = self._run
        own = run.reading(now) if run else None
        is_known = not self._shows_unknown_screen(own, now)
        is_stuck = self._frame and self._unknown_screen.stands_still(self._frame, now, is_known=is_known)
        if own and own.state is State.AWAITING_CONFIRMATION:
            return own
        if self_reports := self._self_reports.live(now):
            return replace(self_reports[0], draft=own.draft if own else None)
        if own and run and run.kind.exhaustive:
            return UNKNOWN_SCREEN if is_stuck else own
        if self._self_reports.report:
            return self._self_reports.report
        if self._resumed and now < self._quiet_from:
            return self.reading
        if own and own.source != "decay":
            return own
        guess = self._heuristics.evidence(now)[0]
        if guess.confidence > ACTIVITY_CONFIDENCE:
            return guess
        if own:
            return own
        # The output that carried a status is not also a sign of life after it.
        if (expired := self._self_reports.expired(now)) and (
            self._heuristics.output_at < expired[0] - (STATUS_TTL_S - _SAME_OUTPUT_S if guess.state.busy else 0)
        ):
            return expired[1]
        return STARTING if guess.state is State.IDLE and self.reading is STARTING and now < self._quiet_from else guess

    def _shows_unknown_screen(self, own: Reading | None, now: float) -> bool:
        """Whether the latest frame is that of an agent which may wait for a key, and no rule knows it."""
        run, frame = self._run, self._frame
        if not (run and run.kind.exhaustive and frame and own) or own.draft is not None:
            return False
        if own.source == "status" and own.state.busy:  # such an agent would report a dialog too
            return False
        if any(reading.source == "screen" for reading in run.evidence(now)):
            return False
        has_left = not run.recognition.pids and at_shell_prompt(frame)
        return not (has_left or _is_one_shot(run.kind, run.recognition, self._recogniser.commands))


def _is_one_shot(kind: ProgramKind, recognition: Recognition, commands: Sequence[Command]) -> bool:
    launch = kind.rules.launch if isinstance(kind, AgentKind) else None
    words = next((command.arguments for command in commands if command.process.pid in recognition.pids), ())
    if not (launch and words):
        return False
    return words[0] in launch.one_shot_subcommands or not set(words).isdisjoint(launch.one_shot_options)


def _reading_of(info: SessionInfo) -> Reading:
    dialog = msgspec.convert(info.confirmation, Dialog, from_attributes=True) if info.confirmation else None
    return Reading(
        state=info.state,
        description=info.description,
        confidence=info.confidence,
        source=info.source,
        why="the last server said so",
        dialog=dialog,
        cause=ErrorCause(info.error_kind) if info.error_kind else None,
    )
