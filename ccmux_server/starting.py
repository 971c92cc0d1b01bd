"""`new` and `resume`: they start a session's program, in a checkout that is ready for it."""

import contextlib
import itertools
import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.config.project import ProjectCommands
from ccmux.detect.detector import Detector
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import SessionInfo
from ccmux.formats import repository
from ccmux.wire.sessions import New, Resume, SessionList, SessionReply
from ccmux.wire.worktrees import NewFromBase, NewInSandbox
from ccmux_server.agents import unattended
from ccmux_server.agents.profile import Conversation
from ccmux_server.agents.resume import ResumePlan
from ccmux_server.agents.variables import describe_changes
from ccmux_server.checkouts import preparing
from ccmux_server.checkouts.checkout import REMOVING
from ccmux_server.checkouts.preparing import FrozenChoices
from ccmux_server.checkouts.registry import VARIABLES, Checkouts
from ccmux_server.keeper.client import KeeperClient, SessionHandover
from ccmux_server.operation import Caller, operation
from ccmux_server.sandbox.tools import is_within
from ccmux_server.sessions import recorder, spawning
from ccmux_server.sessions.registry import new_uid
from ccmux_server.sessions.session import Session
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.store import HandoverState, SessionRecord
from ccmux_server.system.health import Problems
from ccmux_server.system.lifecycle import Lifecycle

_NOTHING_FROZEN = FrozenChoices()


class Continuation(NamedTuple):
    """What a new session that goes on with an earlier conversation runs, in place of the command that it shows."""

    command: tuple[str, ...]
    conversation: Conversation | None = None


class Starter:
    def __init__(
        self, lifecycle: Lifecycle, settings: Settings, keeper: KeeperClient, checkouts: Checkouts, problems: Problems
    ) -> None:
        self._lifecycle = lifecycle
        self._settings = settings
        self._keeper = keeper
        self._checkouts = checkouts
        self._sessions = checkouts.sessions
        self._events = checkouts.events
        self._problems = problems
        self._spawning: dict[str, SessionRecord] = {}

    # Making a worktree can take long, so that ends with its client. A plain start needs no client to wait for it.
    @operation(waits=lambda request: request.worktree)
    async def new(self, caller: Caller, request: New | NewFromBase | NewInSandbox) -> SessionReply:
        return await self.start(caller, request)

    async def check_sandbox(self, caller: Caller, request: NewInSandbox) -> None:
        """Raises with the cause if it is known by now that such a session could not start."""
        await self._check_unattended(caller, request)
        await preparing.check_sandbox(self._checkouts, caller, request.worktree or "", caller.absolute(request.cwd))

    async def _check_unattended(self, caller: Caller, request: New) -> None:
        if isinstance(request, NewInSandbox) and request.unattended:
            words = [from_wire(word) for word in request.command or (caller.env.get("SHELL") or "/bin/sh",)]
            self._settings.refresh()
            await trio.to_thread.run_sync(unattended.with_option, self._settings.registry, words, request.agent)

    async def start(
        self, caller: Caller, request: New, *, uid: str | None = None, frozen: FrozenChoices = _NOTHING_FROZEN
    ) -> SessionReply:
        """A task chooses the `uid` beforehand, so that it finds its session after a crash."""
        settings, sessions = self._settings, self._sessions
        settings.refresh()
        worktree = None
        if request.like is not None:
            like = sessions.find(request.like).record
            command, folder = await trio.to_thread.run_sync(like.command_for_another, settings.registry)
            request = replace(request, command=command, cwd=folder, agent=like.forced_agent)
            worktree = like.info.worktree
        command = request.command or (caller.env.get("SHELL") or "/bin/sh",)
        limits.check_size(*request.size or limits.DEFAULT_SIZE)
        if request.agent is not None:
            Detector(settings.registry, request.agent)
        folder = caller.absolute(request.cwd)
        await trio.to_thread.run_sync(spawning.find_program, from_wire(command[0]), caller.env, from_wire(folder))
        request = replace(request, command=command)
        await self._check_unattended(caller, request)
        base = request.base if isinstance(request, NewFromBase | NewInSandbox) else None
        in_sandbox = isinstance(request, NewInSandbox)
        if request.worktree is None:
            if sandbox := self._checkouts.sandboxes.around(folder):
                worktree = to_wire(sandbox.checkout)
            elif in_sandbox:
                raise CcmuxError("a sandbox is for a worktree; add --worktree BRANCH")
            if base is not None:
                raise CcmuxError("--base says where a worktree's branch starts; add --worktree BRANCH")
            return await self.start_in(caller, request, preparing.SessionPlace(worktree, folder), uid, None)
        if request.name is not None:
            sessions.check_name(request.name)
        making = preparing.ensure_worktree(
            self._checkouts, caller, request.worktree, base, folder, frozen, sandbox=in_sandbox
        )
        async with making as place:
            return await self.start_in(caller, request, place, uid, frozen.commands)

    async def start_in(
        self,
        caller: Caller,
        request: New,
        place: preparing.SessionPlace,
        uid: str | None,
        commands: ProjectCommands | None = None,
        continuation: Continuation | None = None,
    ) -> SessionReply:
        """Starts the request's command in a place that is ready for it."""
        settings, sessions, command = self._settings, self._sessions, request.command
        settings.colours = request.colours or settings.colours
        info = await self._fresh_info(uid or new_uid(), command, place.folder, place.worktree)
        ended = None if request.name is None else sessions.check_name(request.name)
        sessions.make_room(ended)
        info = replace(info, sandbox=bool(self._checkouts.sandboxes.at(place.worktree)))
        info = replace(info, name=request.name or sessions.name_for(place.worktree or place.folder))
        size = request.size or limits.DEFAULT_SIZE
        record = SessionRecord(info=info, folder=place.folder, size=size, forced_agent=request.agent)
        record.unattended = isinstance(request, NewInSandbox) and request.unattended
        if continuation:
            command = record.resumed_command = continuation.command
            record.conversation = continuation.conversation
        handover = HandoverState(record=record, colours=settings.colours)
        with self._starting(info):
            with recorder.new_file(handover, request.record and caller.absolute(request.record)):
                spawned = await self._spawn(caller, handover, command, caller.env, commands)
            if ended:
                sessions.remove(ended)
            session = sessions.add(handover, spawned)
        session.viewers.used_at = time.time()
        await self._sessions.flush()
        problems = (*self._problems.lines(), *place.notes)
        if ended and ended.info.lost and (line := await self._sessions.resume_line(ended.record)):
            problems += (f"this replaces the lost session {info.name}; to resume its conversation: {line}",)
        return SessionReply(info=session.info, problems=problems)

    @operation()
    async def resume(self, caller: Caller, request: Resume) -> SessionList:
        """Starts the named session again or, with no name, every lost agent that would repeat no work."""
        name, started, problems = request.session, [], []
        notes: list[str] = []
        for ended in [one for one in self._sessions if one.info.lost] if name is None else [self._sessions.find(name)]:
            try:
                session, said = await self._start_again(caller, ended.uid, by_name=name is not None)
            except CcmuxError as error:
                if name is not None:
                    raise
                problems.append(f"{ended.name}: {error}")
                continue
            started += [session] if session else []
            notes += (f"{ended.name}: {line}" for line in said)
        await self._sessions.flush()
        return SessionList(sessions=tuple(one.info for one in started), problems=tuple(problems), notes=tuple(notes))

    async def _start_again(self, caller: Caller, uid: str, *, by_name: bool) -> tuple[Session | None, list[str]]:
        """The new session, unless it stays lost, and what the user should know."""
        async with self._sessions.locks.holding(uid):
            ended = self._sessions.find(uid)
            old, quoted_name = ended.record, shlex.quote(ended.name)
            if not ended.has_ended:
                raise CcmuxError(f"session {ended.name} is still running; `ccmux attach {quoted_name}` opens it")
            plan = await trio.to_thread.run_sync(old.resume_plan, self._settings.registry)
            line = None if plan.continues else await self._sessions.resume_line(old)
            left = [f"to resume the conversation that ran in it: {line}"] if line else []
            if not by_name and (plan.repeats or old.info.agent is None):
                does = f"runs `{one_line(shlex.join(plan.command), 60)}`{' again' if plan.repeats else ''}"
                return None, [f"stays lost; `ccmux resume {quoted_name}` {does}", *left]
            if plan.obstacle:
                raise CcmuxError(f"{plan.obstacle}; put it back, or start afresh with `ccmux new -n {quoted_name} …`")
            async with self._sessions.locks.holding(old.conversation_key or f"{uid} run"):
                if plan.continues or old.info.session_id in plan.command:
                    self._check_not_imported(old)
                session = await self._run_plan(caller, ended, plan)
            return session, [*_resume_notes(old, session.record, plan), *left]

    def _check_not_imported(self, ended: SessionRecord) -> None:
        """A conversation can be imported once its session has ended, and then two sessions have it."""
        for other in (one for one in self._sessions if one.holds_conversation):
            is_imported = any(one.conversation and one.conversation.before_import for one in (ended, other.record))
            if is_imported and other.record.conversation_key == ended.conversation_key:
                raise CcmuxError(
                    f"the conversation of session {ended.info.name} is open in session {other.name};"
                    f" `ccmux attach {shlex.quote(other.name)}` shows it"
                )

    async def _run_plan(self, caller: Caller, ended: Session, plan: ResumePlan) -> Session:
        old, folder, command = ended.record, to_wire(plan.folder), tuple(map(to_wire, plan.command))
        if sandbox := self._checkouts.sandboxes.at(old.info.worktree):
            # The agent has said where it was, and where it kept its files. Neither is to be believed outside.
            folder = folder if is_within(os.path.normpath(plan.folder), sandbox.checkout) else to_wire(sandbox.checkout)
            plan = plan._replace(variables={name: from_wire(value) for name, value in old.users_folders.items()})
        info = await self._fresh_info(ended.uid, old.info.command, folder, old.info.worktree)
        self._sessions.check_name(self._sessions.find(ended.uid).name)  # `new` may have taken the name meanwhile
        if old.info.sandbox and not self._checkouts.sandboxes.at(old.info.worktree):
            raise CcmuxError(f"the sandbox of session {ended.name} has gone with its worktree; start a new session")
        sandbox = self._checkouts.sandboxes.at(old.info.worktree) or self._checkouts.sandboxes.around(folder)
        info = replace(
            info,
            name=ended.name,
            sandbox=bool(sandbox),
            worktree=to_wire(sandbox.checkout) if sandbox else info.worktree,
        )
        record = replace(
            old, info=info, seq=self._events.seq, over=False, folder=folder, resumed_command=command, turn_was_cut=False
        )
        handover = HandoverState(record=record, sent=ended.handover.sent)
        env = {name: value for name, value in caller.env.items() if name not in plan.variables}
        env |= {name: to_wire(value) for name, value in plan.variables.items() if value}
        with self._starting(info):
            return self._sessions.add(handover, await self._spawn(caller, handover, command, env, None))

    async def _spawn(
        self,
        caller: Caller,
        handover: HandoverState,
        command: Sequence[str],
        env: Mapping[str, str],
        commands: ProjectCommands | None,
    ) -> SessionHandover:
        """In a worktree the program gets its ports, and follows the set-up if that has not yet succeeded."""
        info = handover.record.info
        variables, wrapper, sandboxed = await preparing.launch_in(
            self._checkouts, caller, info.worktree, info.name, commands
        )
        env = {name: value for name, value in env.items() if name not in VARIABLES} | dict(variables)
        handover.sets_up = bool(wrapper)
        handover.record.sandbox_number = self._free_sandbox_number(info) if sandboxed else 0
        self._spawning[info.uid] = handover.record
        try:
            return await spawning.spawn(
                self._settings, self._keeper, handover, command, env, caller.umask, wrapper, sandboxed
            )
        finally:
            del self._spawning[info.uid]

    def _free_sandbox_number(self, info: SessionInfo) -> int:
        records = (*(one.record for one in self._sessions), *self._spawning.values())
        others = (one for one in records if one.info.worktree == info.worktree and one.info.uid != info.uid)
        taken = {one.sandbox_number for one in others}
        return next(number for number in itertools.count() if number not in taken)

    async def _fresh_info(self, uid: str, command: tuple[str, ...], folder: str, worktree: str | None) -> SessionInfo:
        sandbox = self._checkouts.sandboxes.at(worktree)  # its agent can make any folder look like a repository
        project, branch = await trio.to_thread.run_sync(
            repository.locate, sandbox.checkout if sandbox else from_wire(folder)
        )
        now = time.time()
        return SessionInfo(
            name="",
            uid=uid,
            command=command,
            state_since=now,
            started_at=now,
            cwd=folder,
            project=to_wire(project),
            branch=branch,
            worktree=worktree,
            repository=to_wire(await trio.to_thread.run_sync(repository.repository_of, project)),
        )

    @contextlib.contextmanager
    def _starting(self, info: SessionInfo) -> Iterator[None]:
        """Reserves the session's name. A start is not cancelled, or its program would run with no session."""
        if self._lifecycle.closing or self._lifecycle.refusing_starts:
            raise NoServer("the server is closing; try again")
        for checkout in (self._checkouts.at(info.project), self._checkouts.of(info)):
            if checkout.lease and checkout.lease.purpose == REMOVING:
                raise CcmuxError(f"the worktree {checkout} is being removed")
        self._sessions.starting[info.name] = info
        try:
            with trio.CancelScope(shield=True):
                yield
        finally:
            del self._sessions.starting[info.name]
            self._lifecycle.changed.notify()


def _resume_notes(old: SessionRecord, new: SessionRecord, plan: ResumePlan) -> Iterator[str]:
    if old.turn_was_cut and plan.continues:
        yield f"its turn was cut short; `ccmux send {shlex.quote(new.info.name)} continue` has it go on"
    yield from plan.notes
    had = plan.had_variables or old.variables
    if had and not plan.repeats and (changes := describe_changes(had, new.variables or {})):
        yield f"it now runs {changes}, so perhaps on another account"
