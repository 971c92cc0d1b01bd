"""Starts programs: `new` and `resume`."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.detect.detector import Detector
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import SessionInfo
from ccmux.formats import repository
from ccmux.wire.messages.git.worktrees import NewFromBase
from ccmux.wire.messages.sessions import New, SessionList, SessionReply
from ccmux_server.agents.resume import resume_command
from ccmux_server.keeper.client import SessionHandover
from ccmux_server.operations.caller import Caller
from ccmux_server.operations.git import preparing
from ccmux_server.operations.state import ServerState
from ccmux_server.sessions import spawning
from ccmux_server.sessions.registry import new_uid
from ccmux_server.sessions.running import recorder
from ccmux_server.sessions.session import Session
from ccmux_server.sessions.store import HandoverState, SessionRecord


async def new(state: ServerState, caller: Caller, request: New, *, uid: str | None = None) -> SessionReply:
    """A task chooses the `uid` beforehand, so that it finds its session after a crash."""
    settings, sessions = state.settings, state.sessions
    state.refresh_settings()
    worktree = None
    if request.like is not None:
        like = sessions.find(request.like).record
        request = replace(request, command=like.info.command, cwd=like.folder, agent=like.forced_agent)
        worktree = like.info.worktree
    command = request.command or (caller.env.get("SHELL") or "/bin/sh",)
    limits.check_size(*request.size or limits.DEFAULT_SIZE)
    if request.agent is not None:
        Detector(settings.registry, request.agent)
    folder = caller.absolute(request.cwd)
    await trio.to_thread.run_sync(spawning.find_program, from_wire(command[0]), caller.env, from_wire(folder))
    settings.colours = request.colours or settings.colours
    request = replace(request, command=command)
    base = request.base if isinstance(request, NewFromBase) else None
    if request.worktree is None:
        if base is not None:
            raise CcmuxError("--base says where a worktree's branch starts; add --worktree BRANCH")
        return await _start_new(state, caller, request, preparing.SessionPlace(worktree, folder), uid)
    if request.name is not None:
        sessions.check_name(request.name)
    async with preparing.providing(state, caller, request.worktree, base, folder) as place:
        return await _start_new(state, caller, request, place, uid)


async def _start_new(
    state: ServerState, caller: Caller, request: New, place: preparing.SessionPlace, uid: str | None
) -> SessionReply:
    settings, sessions, command = state.settings, state.sessions, request.command
    info = await _fresh_info(uid or new_uid(), command, place.folder, place.worktree)
    ended = None if request.name is None else sessions.check_name(request.name)
    sessions.make_room(ended)
    info = replace(info, name=request.name or sessions.name_for(place.worktree or place.folder))
    size = request.size or limits.DEFAULT_SIZE
    record = SessionRecord(info=info, folder=place.folder, size=size, forced_agent=request.agent)
    handover = HandoverState(record=record, colours=settings.colours)
    with _starting(state, info):
        with recorder.new_file(handover, request.record and caller.absolute(request.record)):
            spawned = await _spawn(state, caller, handover, command, caller.env)
        if ended:
            sessions.remove(ended)
        session = sessions.add(handover, spawned)
    session.viewers.used_at = time.time()
    await state.store.flush()
    problems = (*state.problems.lines(), *place.notes)
    if ended and ended.info.lost and (line := await resume_line(state, ended.record)):
        problems += (f"this replaces the lost session {info.name}; to resume its conversation: {line}",)
    return SessionReply(info=session.info, problems=problems)


async def resume(state: ServerState, caller: Caller, name: str | None) -> SessionList:
    """Starts the named session again or, with no name, every lost agent."""
    started, problems = [], []
    if name is not None:
        started.append(await _start_again(state, caller, state.sessions.find(name).uid))
    for session in state.sessions if name is None else ():
        if session.info.lost and session.info.agent:
            try:
                started.append(await _start_again(state, caller, session.uid))
            except CcmuxError as error:
                problems.append(f"{session.name}: {error}")
    await state.store.flush()
    return SessionList(sessions=tuple(session.info for session in started), problems=tuple(problems))


async def resume_line(state: ServerState, record: SessionRecord) -> str | None:
    """The shell command that continues a session's conversation without ccmux."""
    return await trio.to_thread.run_sync(record.resume_line, state.settings.registry)


async def _start_again(state: ServerState, caller: Caller, uid: str) -> Session:
    async with state.session_locks.holding(uid):
        ended = state.sessions.find(uid)
        old = ended.record
        if not ended.has_ended:
            raise CcmuxError(f"session {ended.name} is still running; `ccmux attach {ended.name}` opens it")
        command, variables = await trio.to_thread.run_sync(
            resume_command, state.settings.registry, old.info.agent, old.info.command, old.conversation
        )
        info = await _fresh_info(uid, old.info.command, old.resume_folder, old.info.worktree)
        state.sessions.check_name(state.sessions.find(uid).name)  # `new` may have taken the name meanwhile
        info = replace(info, name=ended.name)
        handover = HandoverState(
            record=replace(old, info=info, seq=state.events.seq, over=False, folder=old.resume_folder)
        )
        with _starting(state, info):
            env = {**caller.env, **variables}
            spawned = await _spawn(state, caller, handover, command, env)
            return state.sessions.add(handover, spawned)


async def _spawn(
    state: ServerState, caller: Caller, handover: HandoverState, command: Sequence[str], env: Mapping[str, str]
) -> SessionHandover:
    """In a worktree the program gets its ports, and follows the set-up if that has not yet succeeded."""
    info = handover.record.info
    variables, wrapper = await preparing.launch_in(state, caller, info.worktree, info.name)
    env = {name: value for name, value in env.items() if name not in preparing.VARIABLES} | dict(variables)
    return await spawning.spawn(state.settings, state.keeper, handover, command, env, caller.umask, wrapper)


@contextlib.contextmanager
def _starting(state: ServerState, info: SessionInfo) -> Iterator[None]:
    """Reserves the session's name. A start is not cancelled, or its program would run with no session."""
    if state.closing or state.refusing_starts:
        raise NoServer("the server is closing; try again")
    for folder in state.folders_being_removed & {info.project, info.worktree}:
        raise CcmuxError(f"the worktree {one_line(folder)} is being removed")
    state.sessions.starting[info.name] = info
    try:
        with trio.CancelScope(shield=True):
            yield
    finally:
        del state.sessions.starting[info.name]
        state.changed.notify()


async def _fresh_info(uid: str, command: tuple[str, ...], folder: str, worktree: str | None) -> SessionInfo:
    project, branch = await trio.to_thread.run_sync(repository.locate, from_wire(folder))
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
