"""Does for a task what a user would do with `new`, `send` and `result`, through the same operations."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import trio
from msgspec.structs import asdict

from ccmux.base.text import from_wire, one_line
from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo, Usage
from ccmux.states import State
from ccmux.wire.driving import Interrupt, Result, Send, Turn
from ccmux.wire.sessions import New, Resume
from ccmux.wire.worktrees import NewFromBase, NewInSandbox
from ccmux_server.agents.profile import Conversation
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.preparing import FrozenChoices, SessionPlace
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.follower import follower_of
from ccmux_server.driving.operations import Drivers
from ccmux_server.git.worktrees import HEADS
from ccmux_server.handing_over import Handovers
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.operation import Caller
from ccmux_server.sessions.ending import end_programs
from ccmux_server.sessions.registry import SessionRegistry, new_uid
from ccmux_server.sessions.session import BackgroundWork, Phase, Session
from ccmux_server.sessions.settings import Settings
from ccmux_server.starting import Starter
from ccmux_server.system.health import Problems
from ccmux_server.tasks.record import Reason, TaskPlan, TaskRecord

_MAX_OBSTACLE_CHARACTERS = 300
_USER_PAUSE_S = 5.0
"""How long after an attached user's last key a prompt may be typed. They may be about to give one of their own."""


class TaskSession(NamedTuple):
    """What the steps know of a task's session, at one moment."""

    info: SessionInfo
    ended: bool = False
    killed: bool = False
    stored: bool = False
    """It was lost before this server began, as in a reboot."""
    stopped: bool = False
    """A task has ended it: at one of its limits, or for its fallback."""
    is_attached: bool = False
    resumable: bool = False
    """Whether `resume` brings its conversation back."""
    sent_ids: Mapping[str, bool] = {}
    """The prompts that were typed, and whether each was taken. A power cut may have lost the latest."""
    working: bool = False
    background: BackgroundWork = BackgroundWork(0, 0)
    waits_for_background: bool = False
    prompted_at: float = 0.0
    woke_at: float = 0.0
    """When its latest turn began, if the agent began that by itself."""
    turn_ended_at: float = 0.0
    """Zero unless the agent's transcript says that its latest turn has ended."""
    conversation: Conversation | None = None
    model: str | None = None
    """As the agent's files or hooks name it. The screen may have another name, which has no price."""
    model_has_price: bool = True
    unpriced: tuple[str, ...] = ()
    """The models that its cost leaves out."""


def caller_for(task: TaskRecord, environments: KeptEnvironments) -> Caller:
    return Caller(f"task:{task.id}", *environments.get(task.id))


class TaskSessions:
    """Each acts on the session of the task's `uid`. A refusal is a `CcmuxError`."""

    def __init__(
        self,
        sessions: SessionRegistry,
        starter: Starter,
        handovers: Handovers,
        drivers: Drivers,
        environments: KeptEnvironments,
        settings: Settings,
        problems: Problems,
    ) -> None:
        self._settings = settings
        self._sessions = sessions
        self._starter = starter
        self._handovers = handovers
        self._drivers = drivers
        self._environments = environments
        self._problems = problems

    def new_uid(self) -> str:
        return new_uid()

    def view(self, task: TaskRecord) -> TaskSession | None:
        if (session := self._session(task)) is None:
            return None
        conversation = session.record.conversation
        model, prices = conversation.model if conversation else None, self._settings.prices
        newest = session.program.conversation.turns.newest if session.program else None
        return TaskSession(
            session.info,
            ended=session.has_ended,
            killed=session.ending == "kill",
            stored=session.phase is Phase.STORED,
            stopped=session.ending in ("limit", "fallback"),
            is_attached=bool(session.viewers.attached),
            resumable=bool(conversation and conversation.session_id),
            sent_ids=session.record.sent_ids,
            working=session.is_working,
            background=session.background,
            waits_for_background=session.waits_for_background,
            prompted_at=session.prompted_at,
            woke_at=follower.woke_at if (follower := follower_of(session)) else 0.0,
            turn_ended_at=(newest and newest.ended_at) or 0.0,
            conversation=conversation,
            model=model,
            model_has_price=model is None or prices.cost(model, Usage()) is not None,
            # The user may have given a price since the session last worked its cost out.
            unpriced=tuple(one for one in session.info.unpriced_models or () if not prices.is_overridden(one)),
        )

    def take_reason(self, task: TaskRecord) -> str | None:
        """The prompt that says why the user has just refused a dialog, if the agent has yet to be told."""
        session = self._sessions.get(_uid(task))
        return session.take_reason() if session else None

    def obstacle(self, task: TaskRecord) -> Reason | None:
        """What only the user can take out of a prompt's way: a dialog, a draft or a menu."""
        session = self._session(task)
        if session is None or session.phase is not Phase.RUNNING or session.program is None:
            return None
        control, info = SessionControl(session, ""), session.info
        if info.state is State.AWAITING_CONFIRMATION:
            asked = info.confirmation
            about = info.description or (asked and asked.question) or "a confirmation"
            return one_line(f"session {info.name} asks: {about}", _MAX_OBSTACLE_CHARACTERS)
        if info.state is State.UNKNOWN:
            return control.error(f"the state of session {info.name} is unknown")
        if not control.resting or control.draft == "":
            return None
        if control.draft is None:
            return control.error(f"a menu or a view covers the input box of session {info.name}", "box_covered")
        return control.error(f"session {info.name} has a draft in its input box", "draft_before_task")

    async def wait_until_known(self, task: TaskRecord) -> None:
        """A server that has just started has yet to read the session's screen and its agent's files."""
        if session := self._session(task):
            await session.wait_until_restored()
            await session.wait_until_known()

    async def until(self, task: TaskRecord, holds: Callable[[TaskSession], object]) -> None:
        """Asks again after each change of the session, and gives up once that is gone."""
        while (view := self.view(task)) and not holds(view):  # `resume` puts another session in this one's place
            await self._sessions.find(_uid(task)).changed.wait()

    async def until_prompted(self, task: TaskRecord, after: float) -> None:
        """Never returns if the session is gone."""
        await self.until(task, lambda session: session.prompted_at > after)
        if self.view(task) is None:
            await trio.sleep_forever()

    async def check_sandbox(self, caller: Caller, plan: TaskPlan) -> None:
        """Raises if it is known that the plan's session could not start in a sandbox."""
        launch = plan.launch
        assert launch
        request = NewInSandbox(command=launch.run, cwd=launch.cwd, worktree=launch.worktree, unattended=plan.unattended)
        await self._starter.check_sandbox(caller, request)

    async def start(self, task: TaskRecord, replacing: str | None, base: str | None) -> list[str]:
        """`replacing` is the name of an ended session, and `base` is for a new branch. Returns the warnings."""
        launch, caller = task.plan.launch, self._caller(task)
        assert launch
        if replacing is not None:
            self._sessions.remove(self._sessions.find(_uid(task)))
        request = New(command=launch.run, name=replacing, cwd=launch.cwd, worktree=launch.worktree)
        if base and await (await git_in(caller, launch.cwd)).commit_of(HEADS + from_wire(launch.worktree)):
            base = None
        if task.plan.sandbox:
            request = NewInSandbox(**asdict(request), base=base, unattended=task.plan.unattended)
        elif base:
            request = NewFromBase(**asdict(request), base=base)
        frozen = FrozenChoices(task.plan.commands, task.plan.target)
        started = await self._starter.start(caller, request, uid=_uid(task), frozen=frozen)
        return [line for line in started.problems if line not in self._problems.lines()]

    async def start_fallback(self, task: TaskRecord) -> tuple[SessionInfo, str | None, list[str]]:
        """Starts nothing if the session exists. Returns it, what its agent must be told first, and the warnings."""
        assert task.handover
        uid, notes = task.handover.to_uid, []
        if self._sessions.get(uid) is None:
            old = self._sessions.find(_uid(task))
            await old.wait_until_settled()
            taken, place = await self._handovers.take(old), SessionPlace(old.info.worktree, old.record.folder)
            request = New(command=task.plan.fallback)
            await self._handovers.hand_over(self._caller(task), taken, request, place, uid, task.plan.commands)
            notes = list(taken.notes)
        return self._sessions.find(uid).info, await self._handovers.introduction(uid), notes

    async def resume(self, task: TaskRecord) -> None:
        try:
            await self._starter.resume(self._caller(task), Resume(session=_uid(task)))
        except CcmuxError:
            if self._sessions.find(_uid(task)).has_ended:  # else the user was first
                raise

    async def wait_until_ready(self, task: TaskRecord) -> None:
        """Raises if there is an obstacle."""
        while True:
            control = await self._drivers.wait_for_ready(self._caller(task), _uid(task))
            pause = _USER_PAUSE_S - control.seconds_since_key
            if pause <= 0 or not self._sessions.find(_uid(task)).viewers.attached:
                return
            await trio.sleep(pause)

    async def send(self, task: TaskRecord, *, wait: bool) -> Turn:
        """Types nothing if the program has had a prompt with the turn's id."""
        request = Send(session=_uid(task), text=task.prompt, wait=wait, id=task.turn.id)
        return await self._drivers.send(self._caller(task), request)

    async def result(self, task: TaskRecord) -> Turn:
        """The session's latest turn, whoever began it."""
        return await self._drivers.result(self._caller(task), Result(session=_uid(task)))

    async def interrupt(self, task: TaskRecord) -> None:
        """Stops the task's own turn, and no other."""
        caller, session = self._caller(task), self._sessions.find(_uid(task))
        goes_on = task.turn.goes_on and session.is_working
        if goes_on or await self._drivers.is_under_way(caller, _uid(task), task.turn.id):
            await self._drivers.interrupt(caller, Interrupt(session=_uid(task)))

    async def stop(self, task: TaskRecord, reason: Literal["limit", "fallback"] = "limit") -> None:
        """Ends the agent and all that it has started. The session is then lost, and can be resumed."""
        async with self._sessions.locks.holding(_uid(task)):
            await end_programs([self._sessions.find(_uid(task))], reason)

    def _session(self, task: TaskRecord) -> Session | None:
        return self._sessions.get(_uid(task))

    def _caller(self, task: TaskRecord) -> Caller:
        return caller_for(task, self._environments)


def _uid(task: TaskRecord) -> str:
    return task.place.uid or ""
