"""gptme's transcript. Its lines are cut down from what 0.35.1 wrote."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ccmux.detect.loading import built_in_registry
from ccmux.events import Usage
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.log import LogReader
from ccmux_server.agents.stored.listing import list_conversations
from tests.support.transcripts import append

METADATA = {"model": "local/m", "usage": {"input_tokens": 30, "output_tokens": 12, "cache_read_tokens": 70}}


def begin(agent, logs=".local/share/gptme/logs"):
    path = agent.home / logs / "one/conversation.jsonl"
    append(path, {"role": "system", "content": f"**Working Directory:** {agent.folder}", "hide": True})
    path.with_name(".lock").write_text(str(agent.pid))
    agent.until(lambda: agent.facts.session_id == "one")
    return path


def say(path, role, content, **fields):
    append(path, {"role": role, "content": content, "metadata": METADATA if role == "assistant" else None, **fields})


def turns(agent):
    agent.poll()
    return [(turn.prompt, turn.outcome, turn.answer) for turn in agent.watch.turns.latest]


@pytest.mark.parametrize("call", ['@shell(call_1): {"command": "make test"}', "```shell\nmake test\n```"])
def test_turns_tokens_and_the_log_follow_the_transcript(start, call):
    path = begin(agent := start("gptme"))
    say(path, "user", "test calc.py\n\n````calc.py\nx = 1\n````")
    say(path, "assistant", call)
    assert [turn[:2] for turn in turns(agent)] == [("test calc.py", None)]
    say(path, "assistant", "<think>\nHm.\n</think>\n\nThey **pass**.")
    say(path, "user", "again")
    say(path, "assistant", "So far... ^C Interrupted")
    say(path, "user", "once more")
    say(path, "system", "LLM request failed: Connection error.")
    assert turns(agent) == [
        ("test calc.py", "done", "They **pass**."),
        ("again", "interrupted", "So far"),
        ("once more", "error", "Connection error."),
    ]
    assert (agent.facts.usage, agent.facts.context_tokens, agent.facts.model) == (Usage(90, 36, 0, 210), 100, "local/m")
    reader = LogReader(agent.watch.conversation)
    reader.read_more()
    assert "* shell: make test" in [line for entry in reader.entries.all() for line in entry.lines()]


def test_a_file_that_a_slash_command_writes_anew_is_counted_once(start):
    path = begin(agent := start("gptme"))
    say(path, "user", "go")
    say(path, "assistant", "Done.")
    before = path.read_text()
    say(path, "user", "/model")
    turns(agent)
    path.write_text(before)
    assert (turns(agent), agent.facts.usage) == ([("go", "done", "Done.")], Usage(30, 12, 0, 70))


def test_the_agents_own_time_zone_and_folder_of_logs_are_used(start, tmp_path):
    agent = start("gptme", env={"TZ": "Asia/Tokyo", "GPTME_LOGS_HOME": str(tmp_path / "moved")})
    now = datetime.now(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None)
    say(begin(agent, "moved"), "user", "go", timestamp=now.isoformat())
    turns(agent)
    assert agent.watch.turns.newest.at == pytest.approx(time.time(), abs=600)


def test_a_stored_conversation_is_listed_with_its_folder(start):
    say(begin(agent := start("gptme")), "user", "go")
    rules = {"gptme": launch_rules(built_in_registry())["gptme"]}
    [found] = list_conversations(rules, {"HOME": str(agent.home)}, "/").conversations
    assert (found.id, found.cwd, found.title) == ("one", str(agent.folder), "go")
