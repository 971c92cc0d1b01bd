"""Finds a process of the user's that has a conversation open. It reads the disk, so call it in a thread.

Agents show that in different ways. From the surest to the least sure:

1. A file in which a running process names its conversation.
2. An open file that has the conversation's id in its path.
3. The id on the command line of an agent that shows nothing better. The agent may have gone on to another since.
4. An agent that shows none of those runs in the conversation's folder, and may have written or chosen it.
"""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import psutil

from ccmux.detect.commands import command_of
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.arguments import has_one_shot_subcommand, positionals, split_program, value_of
from ccmux_server.agents.files import read_part, status
from ccmux_server.agents.profile import AgentProcess, inspect
from ccmux_server.agents.stored.listing import FoundConversation
from ccmux_server.agents.stored.places import AgentFolder
from ccmux_server.sandbox.tools import is_within
from ccmux_server.system import processes

_RECORD_BYTES = 8192
_START_TIME_ERROR_S = 2.0


class Holder(NamedTuple):
    pid: int
    is_sure: bool = True


def holder_of(
    wanted: FoundConversation,
    others: Sequence[FoundConversation],
    rules: LaunchRules,
    folder: AgentFolder,
    elsewhere: Collection[int],
) -> Holder | None:
    """`others` are all the agent's conversations. The processes `elsewhere` are known to have another open."""
    own = [
        each for each in psutil.process_iter(["uids"]) if each.info["uids"] and each.info["uids"].real == os.getuid()
    ]
    agents = [found for each in own if (found := _as_agent(rules, each.pid))]
    accounted = set(elsewhere)
    for pid, id in _records(rules, folder, agents):
        if id == wanted.id:
            return Holder(pid)
        accounted.add(pid)
    agent_pids, paths = {each.pid for each in agents}, {os.path.realpath(each.path) for each in others}
    root, transcript = os.path.realpath(folder.path("")) + "/", os.path.realpath(wanted.path)
    if rules.stored and rules.stored.query:  # all conversations share a database
        paths, transcript = set(), ""
    servers = {each.pid for each in agents if _is_shared_server(rules, each)}
    is_served = False
    for process in own:
        for path, writes in _open_files(process):
            names_it = path == transcript or (path.startswith(root) and wanted.id in path.removeprefix(root))
            if process.pid in servers:
                is_served |= names_it
            elif names_it and (process.pid in agent_pids or (writes and path in paths)):
                return Holder(process.pid)
            elif path in paths and process.pid in agent_pids:
                accounted.add(process.pid)
    unknown = [each for each in agents if each.pid not in servers and not _is_among(each, accounted, agent_pids)]
    for agent in unknown:
        if any(word.rpartition("=")[2] in (wanted.id, wanted.path) for word in agent.argv):
            return Holder(agent.pid)
    ids = {each.id for each in others}
    is_latest = all(each.updated_at <= wanted.updated_at for each in others if each.cwd == wanted.cwd)
    for agent in unknown:
        if _works_in(rules, agent, wanted.cwd) and (is_served or _may_have(rules, agent, wanted, is_latest, ids)):
            return Holder(agent.pid, is_sure=False)
    return None


def _as_agent(rules: LaunchRules, pid: int) -> AgentProcess | None:
    """Only the program counts, or the script that an interpreter runs: `man claude` is no agent."""
    if (process := processes.describe(pid)) is None or not process.argv:
        return None
    command = command_of(process)
    at = len(process.argv) - len(command.arguments) - 1
    named = (process.name, process.argv[0], process.argv[max(at, 0)])
    return inspect(rules, pid) if any(split_program(rules, [word]) for word in named) else None


def _records(rules: LaunchRules, folder: AgentFolder, agents: Sequence[AgentProcess]) -> Iterator[tuple[int, str]]:
    """Each living process that names its conversation in a file, and that conversation."""
    if (record := (rules.stored and rules.stored.open) or rules.files) is None:
        return
    if "{pid}" not in record.named_in and "pid" not in record.id.groups:
        return
    in_containers = {each.inner_pid: each.pid for each in agents if each.inner_pid}
    for path, names, _ in folder.find(record.named_in):
        text = f"{os.path.relpath(path, folder.path(''))}\n{read_part(path, _RECORD_BYTES).decode(errors='replace')}"
        if not (written := status(path)):
            continue
        # Only a file that has pids in its text can list several processes.
        for found in record.id.matches(text)[: None if "pid" in record.id.groups else 1]:
            number = (found.groupdict().get("pid") or names.get("pid") or "")[:9]
            for pid in filter(None, (int(number), in_containers.get(int(number)))) if number.isdecimal() else ():
                # An agent that was killed leaves its file behind, and another process may have got its pid since.
                with contextlib.suppress(psutil.Error):
                    if (
                        processes.is_alive(pid)
                        and psutil.Process(pid).create_time() < written.st_mtime + _START_TIME_ERROR_S
                    ):
                        yield pid, found.groupdict().get("text") or found[0]


def _open_files(process: psutil.Process) -> list[tuple[str, bool]]:
    """Each path, and whether it is open for writing. Only Linux tells that."""
    try:
        return [(file.path, getattr(file, "mode", "r") != "r") for file in process.open_files()]
    except (OSError, psutil.Error):
        return []


def _is_shared_server(rules: LaunchRules, agent: AgentProcess) -> bool:
    """A server that outlives the agent's windows keeps their files open, and serves the next window too."""
    shared = rules.stored and rules.stored.shared_server
    return bool(shared and shared.search(" ".join(agent.argv)))


def _is_among(agent: AgentProcess, pids: Collection[int], agent_pids: Collection[int]) -> bool:
    """A launcher and the agent that it has started count as one."""
    return any(
        processes.descends_from(pid, agent.pid) or (pid in agent_pids and processes.descends_from(agent.pid, pid))
        for pid in pids
    )


def _works_in(rules: LaunchRules, agent: AgentProcess, folder: str) -> bool:
    if has_one_shot_subcommand(rules, agent.arguments):
        return False
    chosen = os.path.join(agent.cwd, value_of(agent.arguments, *rules.folder_options) or "")
    folder, own = os.path.realpath(folder), {agent.cwd, os.path.realpath(chosen)}
    return is_within(agent.cwd, folder) if rules.stored and rules.stored.in_project else folder in own


def _may_have(
    rules: LaunchRules, agent: AgentProcess, wanted: FoundConversation, is_latest: bool, ids: Collection[str]
) -> bool:
    if wanted.updated_at > agent.started:
        return True
    if any(word.rpartition("=")[2] in ids for word in agent.argv):
        return False
    chooses = any(each.option in rules.conversation_options for each in agent.arguments)
    chooses |= "".join(positionals(agent.arguments)[:1]) in rules.conversation_subcommands
    return is_latest and (chooses or _hides_arguments(agent))


def _hides_arguments(agent: AgentProcess) -> bool:
    """A program that sets its title pads it with empty words."""
    with contextlib.suppress(OSError, psutil.Error):
        return psutil.Process(agent.pid).cmdline()[-1:] == [""]
    return False
