"""Holds prompts for sessions that cannot take them yet, so that a prompt does not depend on the client that sent it.

A queued prompt is no task: it is typed as `send` would type it, and nothing follows its turn or checks its work. It is
on the disk before the client is answered, and stays there until the agent has taken it. It is typed with its own id,
so a server that finds it there after a crash never types it again.
"""

import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
import trio
from msgspec import Struct

from ccmux.base.files import write_atomically
from ccmux.base.message import Done
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError, NeedsConfirmation, NotFound
from ccmux.events import Event, Problem, QueueChanged, QueuedPrompt, SessionRemoved
from ccmux.formats.stored import Versioned, read_stored
from ccmux.wire.driving import QueuePrompt, Send, WithdrawnPrompt, WithdrawPrompt
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.operations import Drivers, check_id
from ccmux_server.driving.prompts import AgentHasLeft, clean_text
from ccmux_server.operation import Caller, operation
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.session import Session
from ccmux_server.system.health import Problems, logging_faults

MAX_QUEUED = 20
_FORMAT = 1
_TITLE_CHARACTERS = 200


class _HeldPrompt(Struct, frozen=True):
    id: str
    text: str
    by: str
    for_agent: bool
    """Whether it is meant for an agent. It is then typed only while one runs, since a shell would run it."""


class _StoredPrompts(Versioned, kw_only=True):
    prompts: list[_HeldPrompt]


@dataclass
class _SessionQueue:
    uid: str
    prompts: list[_HeldPrompt] = field(default_factory=list)
    obstacle: CcmuxError | None = None
    """Why the first prompt cannot be typed."""
    unreadable: str | None = None
    """Why its file could not be read. That file must not be overwritten."""
    is_served: bool = False
    attempt: trio.CancelScope = field(default_factory=trio.CancelScope)
    typing: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)
    """Held during an attempt. Whoever cancels the attempt and then takes this lock knows whether it has typed."""
    writing: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)


class PromptQueue:
    def __init__(
        self, nursery: trio.Nursery, folder: str, sessions: SessionRegistry, drivers: Drivers, problems: Problems
    ) -> None:
        self._nursery = nursery
        self._folder = folder
        self._sessions = sessions
        self._drivers = drivers
        self._problems = problems
        self._queues: dict[str, _SessionQueue] = {}
        """By uid."""
        self.on_given_up: list[Callable[[str], Awaitable[None]]] = []
        """Each is told the id of a prompt that will not be typed, since it was withdrawn or its session has gone."""

    def load(self) -> None:
        """Call it once the sessions are loaded."""
        for session in self._sessions:
            queue = self._queue_of(session)
            try:
                stored = read_stored(self._path(session.uid), _StoredPrompts, _FORMAT)
                queue.prompts = stored.prompts if stored else []
            except CcmuxError as error:
                queue.unreadable = str(error)
            self._publish(queue)
        self._problems.replace("queued prompts", [one.unreadable for one in self._queues.values() if one.unreadable])

    def start(self) -> None:
        for queue in self._queues.values():
            self._begin_to_serve(queue)

    def handle_event(self, event: Event) -> None:
        queue = self._queues.pop(event.uid, None) if isinstance(event, SessionRemoved) else None
        if queue and (queue.prompts or queue.writing.locked()):
            queue.attempt.cancel()
            self._nursery.start_soon(self._drop, queue, None)
            self._nursery.start_soon(self._give_up, list(queue.prompts))

    @operation()
    async def queue_prompt(self, caller: Caller, request: QueuePrompt) -> Done:
        return await self.add(caller, request)

    async def add(self, caller: Caller, request: QueuePrompt, *, for_agent: bool = False) -> Done:
        """With `for_agent`, the prompt is only for an agent, even if none has been recognised in the session yet."""
        text, session = clean_text(request.text), self._sessions.find(request.session)
        check_id(request.id)
        queue, info = self._queue_of(session), session.info
        async with queue.writing:
            if request.id in session.record.sent_ids or any(one.id == request.id for one in queue.prompts):
                return Done()
            session.running_program()
            if queue.unreadable and await trio.Path(self._path(queue.uid)).exists():
                raise CcmuxError(queue.unreadable)
            queue.unreadable = None
            if len(queue.prompts) >= MAX_QUEUED:
                raise CcmuxError(f"session {info.name} has its limit of {MAX_QUEUED} queued prompts; withdraw one")
            prompt = _HeldPrompt(
                request.id, text, caller.who, for_agent=bool(for_agent or info.agent or info.exited_agent)
            )
            await self._store(queue, [*queue.prompts, prompt])
        self._begin_to_serve(queue)
        session.mark_seen()
        return Done()

    @operation(stored=True)
    async def withdraw_prompt(self, request: WithdrawPrompt) -> WithdrawnPrompt:
        queue = self._queue_of(session := self._sessions.find(request.session))
        queue.attempt.cancel()
        async with queue.typing, queue.writing:
            prompt = next((one for one in queue.prompts if one.id == request.id), None)
            taken = self._sessions.find(session.uid).record.sent_ids.get(request.id)
            if taken or (taken is not None and not (prompt and queue.obstacle)):
                raise CcmuxError(f"session {session.name} has been given that prompt already")
            if prompt is None:
                raise NotFound("that prompt is no longer queued")
            if prompt is queue.prompts[0]:
                queue.obstacle = None
            await self._store(queue, [one for one in queue.prompts if one is not prompt])
        await self._give_up([prompt])
        return WithdrawnPrompt(text=prompt.text)

    async def _give_up(self, prompts: list[_HeldPrompt]) -> None:
        with logging_faults("giving a queued prompt up"):
            for prompt in prompts:
                for listener in self.on_given_up:
                    await listener(prompt.id)

    # Typing

    def _begin_to_serve(self, queue: _SessionQueue) -> None:
        if queue.prompts and not queue.is_served:
            queue.is_served = True
            self._nursery.start_soon(self._serve, queue, name=f"prompts for {queue.uid}")

    async def _serve(self, queue: _SessionQueue) -> None:
        with logging_faults("typing a queued prompt"):
            while queue.prompts and self._sessions.get(queue.uid):
                with trio.CancelScope() as queue.attempt:
                    async with queue.typing:
                        if queue.prompts and (session := self._sessions.get(queue.uid)):
                            await self._attempt(queue, session, queue.prompts[0])
        queue.is_served = False

    async def _attempt(self, queue: _SessionQueue, session: Session, prompt: _HeldPrompt) -> None:
        """Returns once the agent has taken the prompt, or what was in the way has changed."""
        self._show_obstacle(queue, None)
        try:
            if not session.record.sent_ids.get(prompt.id):
                await self._type(session, prompt)
        except CcmuxError as error:
            if not session.record.sent_ids.get(prompt.id):
                before = _situation(session)
                # A dialog asks for the user by itself.
                self._show_obstacle(queue, None if isinstance(error, NeedsConfirmation) else error.copy())
                await session.changed.until(lambda: _situation(session) != before)
                return
        await self._drop(queue, prompt)

    async def _type(self, session: Session, prompt: _HeldPrompt) -> None:
        caller = Caller(prompt.by, {})
        if prompt.for_agent and session.info.agent is None:  # it may only be starting
            with contextlib.suppress(AgentHasLeft):  # `send` says so too, with the line that resumes the agent
                control = await self._drivers.wait_for_ready(caller, session.uid)
                if control.info.agent is None:
                    raise control.error(f"no agent runs in session {session.name}; nothing was typed")
        await self._drivers.send(caller, Send(session=session.uid, text=prompt.text, id=prompt.id))

    def _show_obstacle(self, queue: _SessionQueue, obstacle: CcmuxError | None) -> None:
        queue.obstacle = obstacle
        self._publish(queue)

    # Storing and publishing

    def _queue_of(self, session: Session) -> _SessionQueue:
        return self._queues.setdefault(session.uid, _SessionQueue(session.uid))

    async def _drop(self, queue: _SessionQueue, taken: _HeldPrompt | None) -> None:
        """Forgets a prompt that was taken, or with None all. If the disk keeps it, its id stops a second typing."""
        with trio.CancelScope(shield=True), contextlib.suppress(CcmuxError):
            async with queue.writing:
                queue.prompts = [one for one in queue.prompts if taken and one is not taken]
                self._publish(queue)
                await self._store(queue, queue.prompts)

    async def _store(self, queue: _SessionQueue, prompts: list[_HeldPrompt]) -> None:
        """If the disk refuses, the queue is as it was."""
        with trio.CancelScope(shield=True):
            try:
                await trio.to_thread.run_sync(_write, self._path(queue.uid), prompts)
            except OSError as error:
                raise CcmuxError(f"cannot write to {self._folder}: {error.strerror}; nothing was changed") from None
        queue.prompts = prompts
        self._publish(queue)

    def _publish(self, queue: _SessionQueue) -> None:
        listed = tuple(_listed(one, None if place else queue.obstacle) for place, one in enumerate(queue.prompts))
        if (session := self._sessions.get(queue.uid)) and session.info.queued != listed:
            session.publish(QueueChanged(queued=listed))

    def _path(self, uid: str) -> str:
        return f"{self._folder}/{uid}.json"


def _situation(session: Session) -> object:
    """Whatever can be in a prompt's way."""
    draft = SessionControl(session, "").draft if session.program else None
    return session.phase, session.info.state, session.info.agent, draft is None, bool(draft)


def _listed(prompt: _HeldPrompt, obstacle: CcmuxError | None) -> QueuedPrompt:
    return QueuedPrompt(
        id=prompt.id,
        title=one_line(prompt.text[: 2 * _TITLE_CHARACTERS], _TITLE_CHARACTERS),
        by=prompt.by,
        reason=one_line(obstacle.cause) if obstacle else None,
        problem=Problem.of(obstacle) if obstacle else None,
    )


def _write(path: str, prompts: list[_HeldPrompt]) -> None:
    if prompts:
        write_atomically(path, msgspec.json.encode(_StoredPrompts(format=_FORMAT, prompts=prompts)), sync=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
