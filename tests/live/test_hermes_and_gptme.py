"""What the real Hermes and the real gptme do beyond `test_every_agent.py`."""

import json

import pytest

from ccmux.errors import NeedsConfirmation, TurnFailed
from tests.support import agents
from tests.support.mux import wait_for
from tests.support.script import Hold, fail, say, tool
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(400)]
PATIENCE = 120


def ask(mux, text):
    return mux.client.send("a", text, wait=True, timeout=PATIENCE)


@pytest.mark.parametrize("name", ["hermes", "gptme"])
def test_early_interrupts_a_long_prompt_and_an_error_leave_the_agent_ready(name, mux, tmp_path):
    with agents.started(name, mux, tmp_path / "home", PATIENCE) as (api, home):
        api.script["at once"] = [[Hold(), say("Never.")]]
        mux.client.send("a", "stop this at once", timeout=PATIENCE)
        mux.run("interrupt", "a", timeout=PATIENCE)

        api.script = {"build it": [[agents.use_of(setup_of(name), "shell", command="sh slow.sh")]]}
        with pytest.raises(NeedsConfirmation):
            ask(mux, "build it")
        mux.client.approve("a")
        mux.client.wait("a", "tool_use", timeout=PATIENCE)
        mux.run("interrupt", "a", timeout=PATIENCE)
        assert mux.info("a").state == "idle"

        prompt = "\n".join(f"line {number} of many" for number in range(60))
        api.script = {"line 59": [[say("Read.")]], "sign in": [[fail(401)]]}
        assert ask(mux, prompt).answer == "Read."
        assert prompt in api.prompts[-1]

        with pytest.raises(TurnFailed):
            ask(mux, "sign in")
        wait_for(lambda: mux.info("a").error_kind == "login", lambda: mux.info("a"))
        listed = mux.run("conversations", "--json", env=home.env, cwd=home.project).stdout
        assert mux.info("a").session_id in listed


def test_hermess_questions_are_answered_by_an_option_and_by_text(mux, tmp_path):
    with agents.started("hermes", mux, tmp_path / "home", PATIENCE) as (api, _):
        questions = [tool("clarify", question=f"Which {thing}?", choices=["Red", "Blue"]) for thing in ("hat", "coat")]
        api.script["ask me"] = [*([one] for one in questions), [tool("clarify", question="Why?")], [say("Thanks.")]]
        mux.client.send("a", "ask me", timeout=PATIENCE)
        for question, *answer in (
            ("Which hat?", "Blue"),
            ("Which coat?", "Other", "--text", "2 green ones"),
            ("Why?", "1", "--text", "1 reason"),
        ):
            wait_for(lambda: getattr(mux.info("a").confirmation, "question", "") == question, question, PATIENCE)  # noqa: B023
            mux.run("answer", "a", *answer, timeout=PATIENCE)
        assert mux.run("result", "a", timeout=PATIENCE).stdout == "Thanks.\n"
        results = (json.loads(one["content"]) for one in api.requests[-1]["messages"] if one["role"] == "tool")
        assert [result["user_response"] for result in results] == ["Blue", "2 green ones", "1 reason"]
