"""`conversations` and `import`: they list what agents have stored, and go on with one of those in a new session.

Both only read the agents' files. An import stores nothing but its session's record, and changes no file of a checkout.
"""

import functools
import os
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.formats import repository
from ccmux.rules.launch import LaunchRules
from ccmux.wire.conversations import ConversationInfo, ConversationList, ImportConversation, ListConversations
from ccmux.wire.sessions import New, SessionReply
from ccmux_server.agents.conversation import Conversation
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.log import spent_so_far
from ccmux_server.agents.resume import command_that_resumes
from ccmux_server.agents.stored.holders import holder_of
from ccmux_server.agents.stored.listing import FoundConversation, Listing, list_conversations
from ccmux_server.agents.stored.places import AgentFolder
from ccmux_server.agents.unattended import agent_of
from ccmux_server.checkouts import preparing
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.git.worktrees import worktree_folder
from ccmux_server.operation import Caller, operation
from ccmux_server.sandbox.tools import is_within
from ccmux_server.sessions import spawning
from ccmux_server.sessions.settings import Settings
from ccmux_server.starting import Continuation, Starter

_MAX_IDS_SHOWN = 5

Value = TypeVar("Value")


class Importer:
    def __init__(self, settings: Settings, checkouts: Checkouts, starter: Starter) -> None:
        self._settings = settings
        self._checkouts = checkouts
        self._sessions = checkouts.sessions
        self._starter = starter
        self._threads = trio.CapacityLimiter(2)

    @operation(stored=True, waits=True)
    async def conversations(self, caller: Caller, request: ListConversations) -> ConversationList:
        cwd = from_wire(caller.absolute(request.cwd))
        found, problems = await self._list(caller, cwd, request.agent)
        if request.here:
            found = await self._in_thread(_of_project, found, cwd, self._settings.paths.worktrees)
        sessions = sorted(self._sessions, key=lambda each: each.holds_conversation)
        names = {each.record.conversation_key: each.name for each in sessions}
        return ConversationList(conversations=await self._in_thread(_infos, found, names), problems=tuple(problems))

    @operation(waits=True)
    async def import_conversation(self, caller: Caller, request: ImportConversation) -> SessionReply:
        limits.check_size(*request.size or limits.DEFAULT_SIZE)
        if request.name is not None:
            self._sessions.check_name(request.name)
        cwd, env = from_wire(caller.absolute(request.cwd)), _plain(caller.env)
        listing = await self._list(caller, cwd, None)
        found = _only_match(listing, request.id)
        rules = launch_rules(self._settings.registry)[found.agent]
        folder = AgentFolder(rules, env, cwd)
        place = await self._place_of(found)
        words = await self._in_thread(_command, found, [from_wire(word) for word in request.command], env)
        agent = await self._in_thread(agent_of, self._settings.registry, words, None)
        forced = None if agent else found.agent
        agent = agent or await self._in_thread(agent_of, self._settings.registry, words, forced)
        if agent is None or agent.name != found.agent:
            shown = one_line(shlex.join(words), 80)
            raise CcmuxError(f"`{shown}` does not start {found.agent}, which has stored the conversation {found.id}")
        moves = (name for name in rules.all_data_variables if name in env)
        conversation = Conversation(
            found.agent,
            found.id,
            to_wire(found.path),
            folder.config_dir and to_wire(folder.config_dir),
            cwd=place.folder,
            begun=True,
            data_variables={name: caller.env[name] for name in moves},
        )
        if rules.config_variable and conversation.config_dir:  # it may be relative to the caller's folder
            caller = Caller(caller.who, {**caller.env, rules.config_variable: conversation.config_dir}, caller.umask)
        async with self._sessions.locks.holding(found.key):
            await self._check_nobody_has(found, listing.conversations, rules, folder)
            spent = await self._in_thread(spent_so_far, conversation, rules, self._settings.prices)
            conversation = replace(conversation, before_import=spent)
            resuming = command_that_resumes(rules, agent.invocation, conversation)
            command = tuple(map(to_wire, words))
            new = New(name=request.name, command=command, agent=forced, size=request.size, colours=request.colours)
            place = place._replace(notes=tuple(line for line in listing.problems if found.path in line))
            going_on = Continuation(tuple(map(to_wire, resuming)), conversation)
            return await self._starter.start_in(caller, new, place, None, continuation=going_on)

    async def _list(self, caller: Caller, cwd: str, agent: str | None) -> Listing:
        self._settings.refresh()
        agents = {name: rules for name, rules in launch_rules(self._settings.registry).items() if rules.stored}
        if agent is not None and (agent := agent.casefold()) not in agents:
            known = ", ".join(sorted(agents))
            raise CcmuxError(f"ccmux reads no stored conversations of {one_line(agent, 80)!r}, only of {known}")
        # An agent that keeps its conversations in each project is also looked for where the others have run.
        if agent is not None and not ((stored := agents[agent].stored) and stored.in_project):
            agents = {agent: agents[agent]}
        env, folders = _plain(caller.env), {from_wire(each.info.project) for each in self._sessions}

        def read() -> Listing:
            near = {cwd, repository.locate(cwd)[0], *filter(None, folders)}
            found, problems = list_conversations(agents, env, cwd, near, trio.from_thread.check_cancelled)
            return Listing([each for each in found if agent in (None, each.agent)], problems)

        return await self._in_thread(read)

    async def _place_of(self, found: FoundConversation) -> preparing.SessionPlace:
        try:
            folder = await self._in_thread(lambda: os.path.realpath(spawning.checked_folder(found.cwd)))
        except CcmuxError as error:
            raise CcmuxError(f"{error}; the conversation {found.id} can go on only there") from None
        if sandbox := self._checkouts.sandboxes.around(to_wire(folder)):
            raise CcmuxError(
                f"the conversation {found.id} was held outside a sandbox, but its folder is now in the sandbox of"
                f" {one_line(sandbox.checkout)}, where {found.agent} cannot read it"
            )
        top = to_wire((await self._in_thread(repository.locate, folder))[0])
        if (record := self._checkouts.records.worktrees.get(top)) and record.being_made:
            raise CcmuxError(f"the worktree {one_line(top)} is still being made; try again once it has been")
        # A set-up would write files, perhaps during a merge, so a worktree that lacks one is used as a plain folder.
        is_ready = record is not None and not await preparing.needs_setup(self._checkouts, top)
        return preparing.SessionPlace(top if is_ready else None, to_wire(folder))

    async def _check_nobody_has(
        self, found: FoundConversation, everything: Sequence[FoundConversation], rules: LaunchRules, folder: AgentFolder
    ) -> None:
        running = [each for each in self._sessions if each.holds_conversation]
        if session := next((each for each in running if each.record.conversation_key == found.key), None):
            raise CcmuxError(
                f"the conversation {found.id} is open in session {session.name};"
                f" `ccmux attach {shlex.quote(session.name)}` shows it"
            )
        elsewhere = [pid for each in running if (known := each.record.conversation) and (pid := known.pid)]
        others = [each for each in everything if each.agent == found.agent]
        if holder := await self._in_thread(holder_of, found, others, rules, folder, elsewhere):
            where = f"is open in process {holder.pid}"
            if not holder.is_sure:
                where = f"may be open in the {found.agent} that runs in its folder as process {holder.pid}"
            raise CcmuxError(f"the conversation {found.id} {where}; quit that first, since both would write to it")

    async def _in_thread(self, function: Callable[..., Value], *arguments: object) -> Value:
        return await trio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=self._threads)


def _plain(env: Mapping[str, str]) -> dict[str, str]:
    return {from_wire(name): from_wire(value) for name, value in env.items()}


def _infos(found: Sequence[FoundConversation], sessions: Mapping[str | None, str]) -> tuple[ConversationInfo, ...]:
    return tuple(
        ConversationInfo(
            id=each.id,
            agent=each.agent,
            cwd=to_wire(each.cwd),
            title=each.title,
            updated_at=each.updated_at,
            session=sessions.get(each.key),
        )
        for each in found
    )


def _of_project(found: Sequence[FoundConversation], cwd: str, worktrees: str) -> list[FoundConversation]:
    """A worktree that ccmux has made counts also once it has been removed."""

    @functools.cache
    def project_of(folder: str) -> str:
        return repository.repository_of(repository.locate(os.path.realpath(folder))[0])

    project = project_of(cwd)
    made_in = worktree_folder(project, worktrees)
    return [each for each in found if project_of(each.cwd) == project or is_within(each.cwd, made_in)]


def _only_match(listing: Listing, prefix: str) -> FoundConversation:
    shown = repr(one_line(prefix, 80))
    matches = [each for each in listing.conversations if prefix and each.id.startswith(prefix)]
    matches = [each for each in matches if each.id == prefix] or matches
    if len(matches) > 1:
        some = ", ".join(f"{each.id} ({each.agent})" for each in matches[:_MAX_IDS_SHOWN])
        more = ", …" * (len(matches) > _MAX_IDS_SHOWN)
        raise CcmuxError(f"the ids of {len(matches)} conversations begin with {shown}: {some}{more}; give more of it")
    if matches:
        return matches[0]
    if len(prefix) >= 8 and (damaged := next((line for line in listing.problems if prefix in line), None)):
        raise CcmuxError(damaged)
    raise NotFound(f"no stored conversation has an id that begins with {shown}; `ccmux conversations` lists them")


def _command(found: FoundConversation, given: list[str], env: Mapping[str, str]) -> list[str]:
    if given:
        spawning.find_program(given[0], env, found.cwd)
    elif not shutil.which(found.agent, path=env.get("PATH", os.defpath)):
        raise CcmuxError(f"{found.agent} is not installed, or is not on PATH; the conversation {found.id} needs it")
    return given or [found.agent]
