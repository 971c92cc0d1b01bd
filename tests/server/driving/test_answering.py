"""`approve`, `deny` and `answer`, on a fake agent whose first option is the widest."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ccmux.errors import CcmuxError, NeedsConfirmation
from tests.support.fake_agent import Fake
from tests.support.tty import PATIENCE


def open_dialog(mux, prompt):
    mux.client.send("a", prompt, timeout=PATIENCE)
    return mux.wait("a", "awaiting_confirmation").confirmation


def test_options_are_picked_by_their_meaning_and_only_in_the_dialog_that_was_meant(mux):
    agent = Fake.start(mux, "trust")
    assert "ccmux approve a" in mux.refusal("send", "a", "hello", code=3)
    with pytest.raises(NeedsConfirmation):
        mux.client.interrupt("a")
    assert agent.keys == b""
    mux.client.approve("a")

    first = open_dialog(mux, "run one two three four five")
    assert (first.kind, first.subject) == ("permission", "one")
    assert mux.run("approve", "a", "--id", first.id).stdout == "one: Yes\n"
    assert mux.info("a").confirmation.subject == "two"
    typed = agent.keys
    assert "replaced" in mux.refusal("approve", "a", "--id", first.id)
    for refused in (lambda: mux.client.deny("a", id=first.id), lambda: mux.client.answer("a", 1, id=first.id)):
        with pytest.raises(CcmuxError, match="replaced"):
            refused()
    assert agent.keys == typed
    assert mux.run("deny", "a").stdout == "two: No\n"
    assert mux.run("answer", "a", "yes, always").stdout == "three: Yes, always\n"

    asked = mux.info("a").confirmation
    with ThreadPoolExecutor() as pool:
        both = [pool.submit(mux.client.approve, "a", id=asked.id) for _ in range(2)]
    assert sorted(one.exception() is None for one in both) == [False, True]
    mux.client.interrupt("a")
    picks = ["Run one? Yes", "Run two? No", "Run three? Yes, always", "Run four? Yes", "Run five? No"]
    assert agent.log == ["Trust this folder? Yes", "run one two three four five", *picks]
    assert "no dialog" in mux.refusal("approve", "a")
