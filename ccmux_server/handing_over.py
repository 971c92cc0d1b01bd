"""Hands a session's conversation to a new agent in some checkout, and leaves the session as it is.

An agent of the same kind gets a copy of the transcript, if its profile can make one, and resumes that. Any other agent
gets the conversation as a file to read. The file is in the new session's scratch folder, which is outside the checkout,
is shown in a sandbox, and is deleted with the session.
"""

import contextlib
import os
from collections.abc import Mapping
from typing import NamedTuple

import trio
from msgspec.structs import asdict, replace

from ccmux.base.files import write_atomically
from ccmux.base.text import from_wire, to_wire
from ccmux.config.project import ProjectCommands
from ccmux.detect.detector import Detector
from ccmux.wire.history import Log, LogEntry
from ccmux.wire.sessions import New, Read, SessionReply
from ccmux.wire.worktrees import NewInSandbox
from ccmux_server.agents.conversation import Conversation, keeps_transcript, profile_of
from ccmux_server.agents.copies import ConversationMove, read_transcript
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.launchers import Launch
from ccmux_server.agents.log import ConversationLogs
from ccmux_server.agents.resume import command_elsewhere, command_that_resumes, place_variables
from ccmux_server.agents.unattended import StartedAgent, agent_of, with_arguments
from ccmux_server.checkouts.preparing import SessionPlace
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.git import uncommitted
from ccmux_server.operation import Caller
from ccmux_server.sandbox.sandbox import Sandbox
from ccmux_server.sandbox.tools import is_within
from ccmux_server.sessions.operations import read
from ccmux_server.sessions.registry import new_uid
from ccmux_server.sessions.session import Session
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.store import SessionRecord
from ccmux_server.starting import Continuation, Starter
from ccmux_server.system import beneath, disks

_TOOK_OVER = "You take over from another agent."
_MOVED = (
    "This conversation has been forked. You now work in {new}, which is a copy of {old} with all the work so far."
    " Someone else goes on in {old}, so change nothing there: wherever an earlier message names a path in it, use the"
    " same path in {new}."
)
_READ_IT = _TOOK_OVER + " Read the conversation so far in {file}."
_LEGEND = "The conversation so far. A line that begins with `>` is the user's, and one with `*` is a tool call."


class TakenConversation(NamedTuple):
    """A session's conversation as it was at one moment. `top` is that of its checkout."""

    record: SessionRecord
    top: str
    agent: str | None
    transcript: bytes
    """Empty unless it can be copied."""
    text: str
    """The conversation for another agent to read. Empty if nothing was said."""
    notes: tuple[str, ...] = ()


class HandedOver(NamedTuple):
    """`prompt` tells the new agent of the file that it is to read. It is None if the agent needs none."""

    reply: SessionReply
    prompt: str | None


class Handovers:
    def __init__(self, settings: Settings, checkouts: Checkouts, starter: Starter, logs: ConversationLogs) -> None:
        self._settings = settings
        self._checkouts = checkouts
        self._starter = starter
        self._logs = logs

    async def take(self, session: Session) -> TakenConversation:
        """Reads the conversation as it is now. Where there is no transcript, the screen and its history stand in."""
        record, top = replace(session.record), self._checkouts.of(session.info).folder
        conversation = record.conversation
        agent = session.info.agent or (conversation.agent if conversation else None)
        if agent is None:
            return TakenConversation(record, top, None, b"", "")
        if conversation and conversation.agent == agent and conversation.transcript and keeps_transcript(agent):
            sandbox = self._checkouts.sandboxes.at(session.info.worktree)
            transcript = await trio.to_thread.run_sync(self._read_transcript, conversation, sandbox)
            if transcript is None and not conversation.begun:
                return TakenConversation(record, top, agent, b"", "")
            if transcript or (transcript is not None and not sandbox):
                entries, complete = await self._entries(conversation, transcript, sandbox)
                lines = await trio.to_thread.run_sync(Log(session="", uid="", entries=entries).lines)
                heading = _LEGEND + " Its beginning is left out." * (not complete)
                text = "\n".join([heading, "", *lines, ""]) if lines else ""
                return TakenConversation(record, top, agent, transcript if lines else b"", text)
        elif keeps_transcript(agent) and not record.prompted_at:
            return TakenConversation(record, top, agent, b"", "")
        missing = f"ccmux has no transcript of {session.name}"
        if not session.has_screen:
            return TakenConversation(record, top, agent, b"", "", (f"{missing}, so the new agent starts afresh",))
        screen = await read(self._checkouts.sessions, Read(session=session.uid, history=True, join=True))
        text = f"The conversation so far, as the agent's terminal showed it.\n\n{screen.text}\n"
        return TakenConversation(record, top, agent, b"", text, (f"{missing}, so its screen's history stands in",))

    async def hand_over(
        self,
        caller: Caller,
        taken: TakenConversation,
        request: New,
        place: SessionPlace,
        uid: str | None = None,
        commands: ProjectCommands | None = None,
    ) -> HandedOver:
        """Starts a session in `place` that goes on with the conversation. The caller sends it the `prompt`, if any.

        It runs the request's command, or else what the old session ran. It is unattended if that was, and can be.
        """
        self._settings.refresh()
        registry, old, uid = self._settings.registry, taken.record, uid or new_uid()
        top, cwd = from_wire(place.worktree) if place.worktree else taken.top, from_wire(place.folder)
        notice = _MOVED.format(old=taken.top, new=top) if top != taken.top else ""
        move = ConversationMove(taken.top, top, cwd, notice or _TOOK_OVER, {})
        if not request.command:
            words = await trio.to_thread.run_sync(self._same_command, taken, move)
            request = replace(request, command=tuple(map(to_wire, words)), agent=old.forced_agent)
        if request.agent is not None:
            Detector(registry, request.agent)
        words = [from_wire(word) for word in request.command]
        agent = await trio.to_thread.run_sync(agent_of, registry, words, request.agent)
        sandbox = self._checkouts.sandboxes.at(place.worktree)
        if old.unattended and sandbox and agent and agent.rules.unattended:
            request = NewInSandbox(**asdict(request), unattended=True)
        continuation, prompt, notes = Continuation(request.command), None, list(taken.notes)
        with contextlib.ExitStack() as on_failure:
            if agent and agent.name == (taken.agent or "").casefold():
                caller = self._with_same_folders(caller, old, agent)
                move = move._replace(env=_environment(caller, agent))
                if copied := await trio.to_thread.run_sync(_copy, taken, agent, move, sandbox, on_failure):
                    resuming = command_that_resumes(agent.rules, agent.invocation, copied)
                    continuation = Continuation(tuple(map(to_wire, resuming)), copied)
            if taken.text and not continuation.conversation:
                file = await trio.to_thread.run_sync(self._write_file, uid, taken.text, on_failure)
                notes.append(f"the conversation of {old.info.name} is in {file}")
                if agent:
                    filled = (
                        one.replace("{file}", file).replace("{folder}", os.path.dirname(file))
                        for one in agent.rules.read_arguments
                    )
                    continuation = Continuation(tuple(map(to_wire, with_arguments(agent, list(filled)))))
                    prompt = f"{_READ_IT.format(file=file)} {notice}".strip()
            place = place._replace(notes=(*place.notes, *map(to_wire, notes)))
            reply = await self._starter.start_in(caller, request, place, uid, commands, continuation)
            on_failure.pop_all()
        return HandedOver(reply, prompt)

    async def introduction(self, uid: str) -> str | None:
        """The `prompt` of a session that has taken over in the same checkout. It is known after a restart too."""
        file = self._file_for(uid)
        return _READ_IT.format(file=file) if await trio.Path(file).exists() else None

    async def _entries(
        self, conversation: Conversation, transcript: bytes, sandbox: Sandbox | None
    ) -> tuple[tuple[LogEntry, ...], bool]:
        """An agent in a sandbox may by now have swapped its file for a link to another, so a copy is read instead."""
        if sandbox is None:
            return await self._logs.read(conversation, keep=False)
        async with uncommitted.temporary_folder() as folder:
            name = os.path.relpath(from_wire(conversation.transcript or ""), sandbox.home)
            with disks.writing_to(folder):
                await trio.to_thread.run_sync(beneath.write, folder, name, transcript)
            copy = replace(conversation, transcript=to_wire(f"{folder}/{name}"), config_dir=to_wire(folder))
            return await self._logs.read(copy, keep=False)

    def _read_transcript(self, conversation: Conversation, sandbox: Sandbox | None) -> bytes | None:
        rules = launch_rules(self._settings.registry).get(conversation.agent.casefold())
        can_copy = rules is not None and profile_of(conversation.agent, rules).is_one_file(conversation)
        return read_transcript(from_wire(conversation.transcript or ""), sandbox.home if sandbox else None, can_copy)

    def _same_command(self, taken: TakenConversation, move: ConversationMove) -> list[str]:
        """What the old session ran, for the new folder. An argument that names one of its files names the copy."""
        old = taken.record
        launch = Launch(
            [*map(from_wire, old.info.command)], from_wire(old.folder), old.program and from_wire(old.program)
        )
        # What a process in a sandbox showed of itself may name any program.
        seen = None if old.info.sandbox else old.conversation
        program, *arguments = command_elsewhere(self._settings.registry, taken.agent, launch, seen)
        if "/" in program and not os.path.exists(os.path.join(move.cwd, program)):
            program = os.path.normpath(os.path.join(launch.folder, program))
        return [program, *(_moved_argument(word, move) for word in arguments)]

    def _with_same_folders(self, caller: Caller, old: SessionRecord, agent: StartedAgent) -> Caller:
        """The new agent keeps its settings, its login and its conversations where the old one did."""
        variables: Mapping[str, str | None] = old.users_folders
        if old.conversation and not old.info.sandbox:
            variables = {
                name: value and to_wire(value) for name, value in place_variables(agent.rules, old.conversation).items()
            }
        env = {name: value for name, value in caller.env.items() if name not in variables}
        return Caller(caller.who, env | {name: value for name, value in variables.items() if value}, caller.umask)

    def _file_for(self, uid: str) -> str:
        """The file has a folder of its own, since an agent that may read a folder may often write there too."""
        return f"{self._settings.paths.state}/scratch/{uid}/handed-over/conversation.md"

    def _write_file(self, uid: str, text: str, on_failure: contextlib.ExitStack) -> str:
        file = self._file_for(uid)
        with disks.writing_to(self._settings.paths.state):
            write_atomically(file, text.encode(errors="replace"), sync=True)
        on_failure.callback(beneath.unlink, *os.path.split(file))
        return file


def _environment(caller: Caller, agent: StartedAgent) -> dict[str, str]:
    given = dict(word.split("=", 1) for word in agent.invocation.program if "=" in word)  # as in `env A=1 claude`
    return {name: from_wire(value) for name, value in caller.env.items()} | given


def _copy(
    taken: TakenConversation,
    agent: StartedAgent,
    move: ConversationMove,
    sandbox: Sandbox | None,
    on_failure: contextlib.ExitStack,
) -> Conversation | None:
    """Puts a copy of the transcript where the new agent will look for it. None if there can be no copy."""
    rules = agent.rules
    copy = profile_of(agent.name, rules).copy(taken.transcript, move)
    if copy is None or rules.resume is None:
        return None
    chosen = None if sandbox else move.env.get(rules.config_variable or "")
    home = sandbox.home if sandbox else move.env.get("HOME") or os.path.expanduser("~")
    folder = os.path.join(move.cwd, chosen) if chosen else f"{home}/{rules.sandbox.config_folder}"
    path = f"{folder}/{copy.path}"
    with disks.writing_to(folder):
        if sandbox:
            beneath.write(home, os.path.relpath(path, home), copy.data, 0o600)
        else:
            write_atomically(path, copy.data, sync=True)
            on_failure.callback(beneath.unlink, *os.path.split(path))
    config_dir = to_wire(folder) if chosen else None
    return Conversation(agent.name, copy.session_id, to_wire(path), config_dir, cwd=to_wire(move.cwd), begun=True)


def _moved_argument(word: str, move: ConversationMove) -> str:
    option, equals, path = word.partition("=") if word.startswith("-") else ("", "", word)
    is_copied = is_within(path, move.old_top) and os.path.lexists(move.moved(path))
    return f"{option}{equals}{move.moved(path)}" if is_copied else word
