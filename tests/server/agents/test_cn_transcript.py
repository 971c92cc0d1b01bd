"""Continue's session file. Messages are cut down from what the real one wrote."""

import json
import os
import time

from ccmux.config.prices import Prices
from ccmux.detect.loading import built_in_registry
from ccmux.events import Usage
from ccmux_server.agents.conversation import Conversation, ConversationWatch


def prompt(text):
    return {"message": {"role": "user", "content": text}}


def reply(text, **more):
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 70}, "completion_tokens": 12}
    return {"message": {"role": "assistant", "content": text, "usage": usage | {"model": "m"}}, **more}


class Session:
    def __init__(self, folder):
        self.path = folder / "one.json"
        self.watch = ConversationWatch(Prices(), built_in_registry(), Conversation("cn", "one", str(self.path)))

    def write(self, *history, replies):
        totals = {"promptTokens": 100 * replies, "completionTokens": 12 * replies}
        self.path.write_text(json.dumps({"history": history, "usage": totals}))
        os.utime(self.path, ns=(time.time_ns(),) * 2)
        return self.watch.poll()


def test_a_copy_counts_only_its_own_tokens_and_gives_no_old_answer_to_a_repeated_prompt(tmp_path):
    session, copied = Session(tmp_path), (prompt("go on"), reply("Old."))
    mark = session.watch.turns.mark("go on")
    assert session.write(*copied, prompt("go on"), replies=0).usage == Usage()
    assert not session.watch.turns.since(mark).finished
    facts = session.write(*copied, prompt("go on"), reply("New."), replies=1)
    assert (session.watch.turns.since(mark).answer, facts.usage) == ("New.", Usage(30, 12, 0, 70))


def test_compaction_loses_no_token_and_no_later_prompt(tmp_path):
    session = Session(tmp_path)
    session.write(prompt("a"), reply("A."), prompt("b"), reply("B."), replies=2)
    summary = {"message": {"role": "assistant", "content": "So far."}, "conversationSummary": "So far."}
    facts = session.write(summary, prompt("a"), reply("Again."), replies=4)
    assert facts.usage.total == 4 * 112
    assert [turn.answer for turn in session.watch.turns.latest] == ["A.", "B.", "Again."]


def test_a_call_is_open_until_it_is_refused(tmp_path):
    session = Session(tmp_path)
    call = {"toolCallId": "1", "toolCall": {"function": {"name": "Bash", "arguments": '{"command": "ls"}'}}}
    session.write(prompt("a"), reply("", toolCallStates=[call | {"status": "generated"}]), replies=1)
    assert [one.subject for one in session.watch.tool_calls.open] == ["ls"]
    session.write(prompt("a"), reply("", toolCallStates=[call | {"status": "canceled"}]), replies=1)
    assert (session.watch.tool_calls.open, session.watch.turns.newest.outcome) == ((), "interrupted")


def test_values_of_the_wrong_type_count_as_missing(tmp_path):
    odd = None, 3, {"message": []}, {"message": {"role": "assistant", "usage": "x"}, "toolCallStates": [1, {}]}
    session = Session(tmp_path)
    assert session.write(*odd, prompt("a"), reply("A."), replies=1).usage == Usage(30, 12, 0, 70)
