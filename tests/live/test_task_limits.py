"""A task's limits with each real agent whose usage ccmux can read."""

import pytest

from ccmux.errors import CcmuxError
from ccmux_server.agents.conversation import counts_tokens
from tests.support import agents
from tests.support.script import Hold, say
from tests.support.setups import agent_names, setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(400)]
PATIENCE = 120


def run_task(mux, text, **limits):
    return mux.client.wait_tasks(mux.client.add_task(text, to="a", **limits).id, timeout=PATIENCE)[0]


@pytest.mark.parametrize("name", [name for name in agent_names() if counts_tokens(name)])
def test_a_task_counts_its_own_tokens_and_is_stopped_in_time(name, mux, tmp_path):
    setup = setup_of(name)
    with agents.scripted_api(setup) as api:
        home = agents.agent_home(name, tmp_path / "home", api.url)
        mux.new(*agents.command_of(setup, tmp_path / "home", api.url), env=home.env, cwd=home.project, name="a")
        for _ in setup.first_dialogs:
            mux.client.wait("a", "awaiting_confirmation", timeout=PATIENCE)
            mux.run("approve", "a", timeout=PATIENCE)
        mux.client.wait("a", "idle", timeout=PATIENCE)
        api.script.update(
            {"first job": [[say("One.")]], "second job": [[say("Two.")]], "third job": [[Hold(), say("")]]}
        )
        within, over = run_task(mux, "first job", max_tokens=10**9), run_task(mux, "second job", max_tokens=1)
        assert (within.state, over.problem.name) == ("done", "task_at_limit"), (within, over)
        assert within.usage + over.usage == mux.info("a").usage
        assert run_task(mux, "third job", max_time=2).problem.name == "task_at_limit"
        assert not mux.info("a").state.busy


def test_claude_gets_no_prompt_under_a_cost_limit_if_its_model_has_no_price(mux, api, claude):
    mux.new("claude", "--model", "mystery-9", env=claude.env, cwd=claude.project, name="a")
    try:
        reason = run_task(mux, "first job", max_cost=1).reason
    except CcmuxError as error:  # the model was known by then
        reason = str(error)
    assert ("mystery-9 has no price" in reason, api.prompts) == (True, [])
