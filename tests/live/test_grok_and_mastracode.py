"""What the standard scenario does not reach in the real Grok Build and Mastra Code."""

import json

import pytest

from ccmux.errors import CcmuxError, NeedsConfirmation
from tests.support import agents
from tests.support.mux import wait_for
from tests.support.script import Hold, fail, say, tool
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(400)]
PATIENCE = 60
PLANS = {
    "grok": [[tool("enter_plan_mode")], [tool("exit_plan_mode")]],
    "mastracode": [[tool("submit_plan", path="p.md")]],
}


@pytest.mark.parametrize("name", PLANS)
def test_a_question_a_plan_a_draft_and_errors(name, mux, tmp_path):
    setup = setup_of(name)
    with agents.scripted_api(setup) as api:
        home = agents.agent_home(name, tmp_path / "home", api.url)
        (home.project / "p.md").write_text("# A plan\n\n1. Do it\n")
        mux.new(*agents.command_of(setup, tmp_path / "home", api.url), env=home.env, cwd=home.project, name="a")
        try:
            for _ in setup.first_dialogs:
                mux.client.wait("a", "awaiting_confirmation", timeout=PATIENCE)
                mux.client.approve("a")
            mux.client.wait("a", "idle", timeout=PATIENCE)
            for step in (answer_in_own_words, approve_a_plan, interrupt_above_a_draft, fail_with_a_kind):
                step(mux, api, setup)
        finally:
            print(mux.run("read", "a", code=None).stdout, mux.run("explain", "a", code=None).stdout)


def reach_dialog(mux, prompt, kind):
    with pytest.raises(NeedsConfirmation):
        mux.client.send("a", prompt, wait=True, timeout=PATIENCE)
    if mux.info("a").confirmation.kind == "permission":  # Mastra Code asks whether it may ask.
        mux.client.approve("a")
    wait_for(lambda: (asked := mux.info("a").confirmation) and asked.kind == kind, lambda: mux.info("a"))


def answer_in_own_words(mux, api, setup):
    question = agents.use_of(setup, "question", question="Which?", first="Older", second="Newer")
    for option, text, told in ((2, None, "Newer"), (3, "1 of neither", "1 of neither")):
        api.script = {f"ask me {option}": [[question], [say("Noted.")]]}
        reach_dialog(mux, f"ask me {option}", "question")
        if text and setup.name == "mastracode":  # Its field takes the options' place.
            mux.client.answer("a", option)
            wait_for(lambda: (asked := mux.info("a").confirmation) and len(asked.options) == 1, lambda: mux.info("a"))
        mux.client.answer("a", 1 if text and setup.name == "mastracode" else option, text=text)
        assert mux.run("result", "a", timeout=PATIENCE).stdout == "Noted.\n"
        assert told in json.dumps([one for one in api.requests[-1]["messages"] if one["role"] == "tool"][-1])


def approve_a_plan(mux, api, setup):
    api.script = {"make a plan": [*PLANS[setup.name], [say("Under way.")]]}
    reach_dialog(mux, "make a plan", "plan")
    assert mux.client.approve("a").option.text == "Approve"
    assert mux.run("result", "a", timeout=PATIENCE).stdout == "Under way.\n"


def interrupt_above_a_draft(mux, api, setup):
    api.script = {"take your time": [[say("So far"), held := Hold(), say("Never.")]]}
    mux.run("send", "a", "take your time", timeout=PATIENCE)
    held.wait_until_reached()
    mux.run("keys", "a", *"mine")
    wait_for(lambda: " mine" in mux.client.read("a"))
    mux.run("interrupt", "a")
    assert "has a draft in its input box (mine)" in mux.refusal("send", "a", "more")


def fail_with_a_kind(mux, api, setup):
    for status, message, kind in ((401, "no key", "login"), (429, "Rate limit reached", "usage_limit")):
        api.script = {f"fail {status}": [[fail(status, {"retry-after": "1"}, message=message)]] * 20}
        with pytest.raises(CcmuxError):
            mux.client.send("a", f"fail {status}", wait=True, replace=True, timeout=PATIENCE)
        assert (mux.info("a").state, mux.info("a").error_kind) == ("error", kind)
