"""Grok Build's transcript. Lines are cut down from what the real one wrote."""

import time

import pytest

from ccmux.events import Usage
from tests.support.transcripts import append

COUNTS = {"inputTokens": 100, "cachedReadTokens": 70, "outputTokens": 12}
SPENT = Usage(input_tokens=30, output_tokens=12, cache_read_input_tokens=70)


@pytest.fixture
def grok(start):
    agent = start("grok")
    running = [{"session_id": "other", "pid": 1}, {"session_id": "one", "pid": agent.pid}]
    append(agent.home / ".grok/active_sessions.json", *running)
    return agent


def write(grok, kind, text=None, conversation="one", **update):
    update |= {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
    facts = {"eventId": f"{conversation}-1", "agentTimestampMs": int(time.time() * 1000)}
    append(grok.home / ".grok/sessions/project/one/updates.jsonl", {"params": {"update": update, "_meta": facts}})


def end(grok, reason="end_turn", **more):
    write(grok, "turn_completed", stop_reason=reason, usage={"modelCalls": 1, "modelUsage": {"m": COUNTS}}, **more)


def turns(grok):
    grok.poll()
    return [(turn.prompt, turn.outcome, turn.answer) for turn in grok.watch.turns.latest]


def test_the_answer_is_all_the_text_after_the_last_tool_call(grok):
    write(grok, "user_message_chunk", "test it")
    write(grok, "agent_message_chunk", "Looking.")
    write(grok, "tool_call", toolCallId="a", title="shell", rawInput={"command": "make"})
    for kind, text in (("thought", "Hm."), ("message", "They "), ("message", "pass.")):
        write(grok, f"agent_{kind}_chunk", text)
    assert turns(grok)[0][:2] == ("test it", None)
    end(grok)
    assert turns(grok) == [("test it", "done", "They pass.")]
    assert (grok.facts.usage, grok.facts.context_tokens) == (SPENT, 100)


def test_a_turn_ends_as_its_last_line_says_and_a_hidden_message_is_no_prompt(grok):
    write(grok, "user_message_chunk", "one")
    end(grok, "cancelled")
    write(grok, "user_message_chunk", "two")
    write(grok, "retry_state", reason="Too many requests")
    end(grok, "rate_limit")
    write(grok, "user_message_chunk", "A task has ended.", _meta={"hideFromScrollback": True})
    assert turns(grok) == [("one", "interrupted", ""), ("two", "error", "Too many requests")]


def test_what_a_fork_copied_is_not_counted_again(grok):
    for conversation in ("parent", "one"):
        write(grok, "user_message_chunk", "go", conversation)
        end(grok, conversation=conversation)
    assert grok.poll().usage == SPENT
