"""`launch.files` finds a session id with no code for the agent."""

import os
import time

from ccmux.rules.launch import ConversationFiles, LaunchRules
from ccmux.rules.pattern import Pattern
from ccmux_server.agents.by_rules import FilesProfile
from ccmux_server.agents.profile import inspect
from ccmux_server.agents.resume import resume_command
from ccmux_server.agents.turns import TurnHistory
from tests.support.transcripts import append

BY_PROCESS = ConversationFiles(folder=".pilot", named_in="open/{pid}.*", id=Pattern(r'"id": ?"(?P<text>[^"]+)"'))
BY_FOLDER = ConversationFiles(folder=".pilot", named_in="chats/*", id=Pattern(r"\Achats/(?P<text>\w+)"))


def id_found(agent, files):
    rules = LaunchRules(program=".*/pilot", files=files)
    profile = FilesProfile("pilot", rules, TurnHistory())
    profile.attach(inspect(rules, agent.pid))
    profile.poll()
    return profile.session_id


def test_two_agents_in_a_folder_each_have_the_id_in_the_file_of_their_process(start, tmp_path):
    agents = {name: start("pilot") for name in ("one", "two")}
    for name, agent in agents.items():
        append(tmp_path / f".pilot/open/{agent.pid}.json", {"id": name})
    assert [id_found(agent, BY_PROCESS) for agent in agents.values()] == ["one", "two"]


def test_a_file_may_name_its_process_in_its_text(start, tmp_path):
    files = ConversationFiles(folder=".pilot", named_in="open/*", id=Pattern(r'(?P<text>\w+)\n.*"pid":(?P<pid>\d+)'))
    agents = {name: start("pilot") for name in ("one", "two")}
    for name, agent in agents.items():
        append(tmp_path / f".pilot/open/{name}", {"pid": agent.pid})
    assert [id_found(agent, files) for agent in agents.values()] == ["one", "two"]


def test_one_file_may_list_several_processes(start, tmp_path):
    files = ConversationFiles(folder=".pilot", named_in="open", id=Pattern(r'"(?P<text>\w+)": ?(?P<pid>\d+)'))
    one, two = start("pilot"), start("pilot")
    append(tmp_path / ".pilot/open", {"stale": two.pid, "one": one.pid, "two": two.pid})
    assert [id_found(agent, files) for agent in (one, two)] == ["one", "two"]


def test_the_file_of_an_earlier_process_and_an_id_that_is_no_plain_word_are_not_taken(start, tmp_path):
    agent = start("pilot")
    append(old := tmp_path / f".pilot/open/{agent.pid}.old", {"id": "old"})
    os.utime(old, (time.time() - 60,) * 2)
    append(tmp_path / f".pilot/open/{agent.pid}.json", {"id": "--yolo"})
    assert id_found(agent, BY_PROCESS) is None


def test_with_no_pid_the_newest_file_that_names_the_folder_is_taken_unless_the_folder_is_shared(start, tmp_path):
    agent = start("pilot")
    append(tmp_path / ".pilot/chats/own", {"cwd": str(agent.folder)})
    append(tmp_path / ".pilot/chats/other", {"cwd": f"{agent.folder}/sub"})
    os.utime(tmp_path / ".pilot/chats/other", (time.time() + 1,) * 2)
    assert id_found(agent, BY_FOLDER) == "own"
    start("pilot")
    assert id_found(agent, BY_FOLDER) is None


def test_a_conversation_is_resumed_only_once_its_transcript_has_a_prompt(start, tmp_path):
    copilot = start("copilot")
    append(tmp_path / f".copilot/session-state/one/inuse.{copilot.pid}.lock", {})
    assert copilot.poll().session_id == "one"

    def command():
        return resume_command(copilot.watch.registry, "copilot", ["copilot"], copilot.watch.conversation)[0]

    assert command() == ["copilot"]
    append(tmp_path / ".copilot/session-state/one/events.jsonl", {"type": "user.message"})
    assert command() == ["copilot", "--resume=one"]
