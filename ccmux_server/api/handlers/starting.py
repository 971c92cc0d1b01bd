"""Requests that start a program: `new` and `resume`."""

import os
import time
from collections.abc import Mapping

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, to_wire
from ccmux.detect.detector import Detector
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import SessionInfo
from ccmux.formats import repository
from ccmux.wire.messages import sessions as wire
from ccmux_server.agents.resume import resume_command
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.git import worktrees
from ccmux_server.git.command import Git
from ccmux_server.server import Server
from ccmux_server.sessions import environment, starting
from ccmux_server.sessions.running import recorder
from ccmux_server.sessions.session import HandoverState, Session
from ccmux_server.sessions.store import SessionRecord

_making_worktree = trio.Lock()


def callers_environment(
    peer: ClientConnection, env: dict[str, str] | None, umask: int | None
) -> tuple[Mapping[str, str], int]:
    if peer.login:
        return peer.login.env, peer.login.umask
    return environment.minimal() if env is None else env, 0o022 if umask is None else umask


def absolute(path: str, env: Mapping[str, str]) -> str:
    """A local client sends whole paths. A remote one's start from the login's home."""
    home = env.get("HOME", "/")
    return os.path.normpath(os.path.join(home, "." + path[1:] if path == "~" or path.startswith("~/") else path))


def _fresh_info(name: str, uid: str, command: tuple[str, ...], folder: str, worktree: str | None) -> SessionInfo:
    project, branch = repository.locate(from_wire(folder))
    now = time.time()
    return SessionInfo(
        name=name,
        uid=uid,
        command=command,
        state_since=now,
        started_at=now,
        cwd=folder,
        project=to_wire(project),
        branch=branch,
        worktree=worktree,
    )


def _check_open(server: Server) -> None:
    if server.closing:
        raise NoServer("the server is closing; try again")


async def _in_worktree(server: Server, branch: str, folder: str, env: Mapping[str, str]) -> tuple[str, str]:
    """The branch's worktree, and the folder in it that stands for `folder`."""
    git = Git(from_wire(folder), {from_wire(name): from_wire(value) for name, value in env.items()})
    async with _making_worktree:  # two at once would collide on the repository's locks
        worktree = await worktrees.provide(git, branch, server.services.paths.worktrees)
    inside = os.path.normpath(os.path.join(worktree, await git.ask("rev-parse", "--show-prefix") or ""))
    return to_wire(worktree), to_wire(inside if os.path.isdir(inside) else worktree)


@handles(wire.New)
async def new(server: Server, peer: ClientConnection, request: wire.New) -> wire.SessionReply:
    services, sessions = server.services, server.sessions
    server.refresh_files()
    model = None if request.like is None else sessions.find(request.like).record
    if model:
        request = replace(request, command=model.info.command, cwd=model.folder, agent=model.forced_agent)
    env, umask = callers_environment(peer, request.env, request.umask)
    command = request.command or (env.get("SHELL") or "/bin/sh",)
    size = request.size or limits.DEFAULT_SIZE
    limits.check_size(*size)
    if request.agent is not None:
        Detector(services.rules.registry, request.agent)
    folder = absolute(request.cwd or "~", env)
    starting.find_program(from_wire(command[0]), env, starting.checked_folder(from_wire(folder)))
    services.colours = request.colours or services.colours
    worktree = model.info.worktree if model else None
    if request.worktree is not None:
        if request.name is not None:
            sessions.check_name(request.name)
        worktree, folder = await _in_worktree(server, request.worktree, folder, env)
    async with sessions.naming:
        _check_open(server)
        ended = None if request.name is None else sessions.check_name(request.name)
        if len(sessions) - bool(ended) >= limits.SESSIONS:
            raise CcmuxError(f"the server has its limit of {limits.SESSIONS} sessions; try `ccmux kill --exited`")
        name = request.name or sessions.name_for(worktree or folder)
        info = _fresh_info(name, sessions.new_uid(), command, folder, worktree)
        kept = HandoverState(record=SessionRecord(info=info, folder=folder, size=size, forced_agent=request.agent))
        kept.colours = services.colours
        with recorder.prepared(kept, request.record and absolute(request.record, env)):
            lent = await starting.start(services, kept, command, env, umask)
        if ended:
            sessions.remove(ended)
        session = Session(services, kept)
        sessions.begin(session, lent)
        session.used_at = time.time()
    await services.store.flush()
    problems = services.problems.lines()
    if ended and ended.info.lost and (line := ended.record.resume_line(services.rules.registry)):
        problems += (f"this replaces the lost session {name}; to resume its conversation: {line}",)
    return wire.SessionReply(info=session.info, problems=problems)


@handles(wire.Resume)
async def resume(server: Server, peer: ClientConnection, request: wire.Resume) -> wire.SessionList:
    env, umask = callers_environment(peer, request.env, request.umask)
    started, problems = [], []
    async with server.sessions.naming:
        _check_open(server)
        if request.session is not None:
            started.append(await _start_again(server, server.sessions.find(request.session), env, umask))
        for session in server.sessions if request.session is None else ():
            if session.info.lost and session.info.agent:
                try:
                    started.append(await _start_again(server, session, env, umask))
                except CcmuxError as error:
                    problems.append(f"{session.name}: {error}")
    await server.services.store.flush()
    return wire.SessionList(sessions=tuple(session.info for session in started), problems=tuple(problems))


async def _start_again(server: Server, ended: Session, env: Mapping[str, str], umask: int) -> Session:
    old = ended.record
    if not old.over:
        raise CcmuxError(f"session {ended.name} is still running; `ccmux attach {ended.name}` opens it")
    command, variables = resume_command(
        server.services.rules.registry, old.info.agent, old.info.command, old.conversation
    )
    info = _fresh_info(ended.name, ended.uid, old.info.command, old.resume_folder, old.info.worktree)
    record = SessionRecord(
        info=info,
        seq=server.services.log.seq,
        folder=old.resume_folder,
        size=old.size,
        forced_agent=old.forced_agent,
        conversation=old.conversation,
    )
    kept = HandoverState(record=record)
    lent = await starting.start(server.services, kept, command, {**env, **variables}, umask)
    session = Session(server.services, kept)
    server.sessions.begin(session, lent)
    return session
