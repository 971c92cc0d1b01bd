"""What the test of every agent does not reach in the real Continue and Crush."""

import pytest

from ccmux.errors import NeedsConfirmation, TurnFailed
from tests.support import agents
from tests.support.mux import wait_for
from tests.support.script import fail, say
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(400)]
PATIENCE = 60


def ask(mux, text, **options):
    return mux.client.send("a", text, wait=True, timeout=PATIENCE, **options)


@pytest.mark.parametrize("name", ["cn", "crush"])
def test_a_long_prompt_replaces_a_draft_an_edit_is_approved_and_errors_have_their_kinds(name, mux, tmp_path):
    setup = setup_of(name)
    with agents.started(name, mux, tmp_path / "home", PATIENCE) as (api, home):
        mux.run("keys", "a", "an old draft", "C-j", "of two lines")
        wait_for(lambda: "of two lines" in mux.client.read("a"))
        long_prompt = "\n".join(f"line {number} of the long prompt, with a café" for number in range(300))
        path = home.project / "notes.txt"
        api.script["long prompt"] = [[agents.use_of(setup, "write", path=path, content="a\n")], [say("Written.")]]
        with pytest.raises(NeedsConfirmation):
            ask(mux, long_prompt, replace=True)
        assert api.prompts == [long_prompt]
        wait_for(lambda: mux.info("a").confirmation.complete, lambda: mux.info("a").confirmation)
        assert mux.info("a").confirmation.subject.endswith("notes.txt")
        mux.client.approve("a")
        assert (mux.run("result", "a", timeout=PATIENCE).stdout, path.read_text()) == ("Written.\n", "a\n")

        for status, kind in ((401, "login"), (402, "usage_limit"), (400, "other"), (None, "network")):
            api.script = {"fail now": [[fail(status)]]}
            if status is None:
                api.server_close()
            with pytest.raises(TurnFailed):
                ask(mux, "fail now")
            wait_for(lambda kind=kind: mux.info("a").error_kind == kind, lambda: mux.info("a"))


def test_continue_takes_a_typed_answer_and_its_conversation_is_imported(mux, tmp_path):
    setup = setup_of("cn")
    with agents.started("cn", mux, tmp_path / "home", PATIENCE) as (api, home):
        question = agents.use_of(setup, "question", question="Which?", first="Older", second="Newer")
        api.script["ask me"] = [[question], [question], [say("Noted.")]]
        with pytest.raises(NeedsConfirmation):
            ask(mux, "ask me")
        mux.run("answer", "a", "Newer", timeout=PATIENCE)
        wait_for(lambda: len(api.requests) == 2 and mux.info("a").confirmation)
        mux.run("answer", "a", "3", "--text", "Neither one", timeout=PATIENCE)
        assert mux.run("result", "a", timeout=PATIENCE).stdout == "Noted.\n"
        assert "Neither one" in str(api.requests[-1]) and 'option 2: "Newer"' in str(api.requests[-1])

        id = mux.info("a").session_id
        mux.run("kill", "a")
        assert id in mux.run("conversations", "--json", env=home.env).stdout
        mux.run("import", id, "-d", "-n", "b", env=home.env, timeout=PATIENCE)
        api.script = {"once more": [[say("Still here.")]]}
        turn = mux.client.send("b", "once more", wait=True, timeout=PATIENCE)
        assert (turn.answer, "Noted." in str(api.requests[-1])) == ("Still here.", True)
        assert mux.info("b").usage.total == sum(api.replies[-1].values())
