"""`send`, `approve`, `deny`, `answer` and `interrupt` on the real agents.

CCMUX_TEST_SENDS sets how many prompts in a row each agent is given.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import asdict

from ccmux.errors import CcmuxError, NeedsConfirmation, TurnFailed
from tests.support import agents
from tests.support.mock_openai import aider_asks_to_run, codex_asks_to_run
from tests.support.script import Hold, fail, say, tool

SENDS = int(os.environ.get("CCMUX_TEST_SENDS", "12"))
PATIENCE = 60
BODIES = (
    "plain",
    "several\n\n  indented lines\nof text",
    "Unicode: é ñ 日本語 🙂 e\u0301",
    "\n".join(f"line {n:05} of a long diff, padded out to fifty." for n in range(1070)),
    "ends in a backslash \\",
    "ends in a mention of @calc",
    "tries to end the paste \x1b[201~\r and to press \x03 keys",
)
OPENINGS = ("", "", "!", "# ", "/etc/hosts ")

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(120 + 5 * SENDS)]


def start(mux, home, *command):
    return mux.new(*command, env=home.env, cwd=home.project, name="a")


def ask(mux, text, **options):
    return mux.client.send("a", text, wait=True, timeout=PATIENCE, **options)


def number_in(prompt):
    return int(re.search(r"task-(\d+)", prompt)[1])


def send_in_a_row(mux, api, count, answer):
    api.script["task-"] = lambda prompt: [say(answer(number_in(prompt)))]
    for n in range(count):
        text = f"{OPENINGS[n % len(OPENINGS)]}task-{n} {BODIES[n % len(BODIES)]}"
        assert mux.run("send", "a", "-", "--wait", input=text, timeout=PATIENCE).stdout == answer(n) + "\n"
        assert [number_in(prompt) for prompt in api.prompts] == list(range(n + 1))
        assert api.prompts[-1].count("task-") == 1
        for line in re.sub("[\x1b\x03]", "", text).replace("e\u0301", "").splitlines():
            assert line in api.prompts[-1]


def markdown(n):
    return f"**Answer {n}** ✓\n\n" + "\n".join(f"- point {n}.{point}" for point in range(1 + n % 4 * 40))


@pytest.mark.long
def test_claude_gets_each_prompt_once_and_its_own_answer_is_printed(mux, api, claude):
    start(mux, claude, "claude")
    send_in_a_row(mux, api, SENDS, markdown)

    before = dict(api.usage)
    turn = ask(mux, "task-1000")
    assert (turn.answer, turn.complete) == (markdown(1000), True)
    assert asdict(turn.usage) == {key: api.usage[key] - before[key] for key in before}

    with ThreadPoolExecutor() as pool:
        turns = pool.map(lambda n: ask(mux, f"task-{n}"), range(2000, 2004))
        assert [turn.answer for turn in turns] == [markdown(n) for n in range(2000, 2004)]

    assert ask(mux, "/clear").finished
    assert ask(mux, "task-3000").answer == markdown(3000)
    mux.client.keys("a", "/model")
    mux.expect("a", "^❯./model")
    mux.client.keys("a", "Enter")
    mux.expect("a", "Select model")
    assert "Escape" in mux.refusal("send", "a", "task-3001")
    assert number_in(api.prompts[-1]) == 3000


def test_claude_dialogs_are_answered(mux, api, tmp_path):
    home = agents.claude_home(tmp_path / "claude", api.url, trusted=False)
    start(mux, home, "claude")
    assert "ccmux approve a" in mux.refusal("send", "a", "hello", "--wait", code=3, timeout=PATIENCE)
    assert mux.client.approve("a").confirmation.kind == "trust"

    api.script["make two"] = [
        [tool("Bash", command="touch one")],
        [tool("Bash", command="touch two")],
        [say("Made.")],
    ]
    with pytest.raises(NeedsConfirmation):
        ask(mux, "make two")
    first = mux.client.approve("a")
    assert (first.confirmation.subject, first.option.text) == ("touch one", "Yes")
    with pytest.raises(NeedsConfirmation):
        mux.client.result("a", timeout=PATIENCE)
    assert "replaced" in mux.refusal("approve", "a", "--id", first.confirmation.id)
    mux.run("approve", "a", "--id", mux.info("a").confirmation.id)
    assert mux.run("result", "a").stdout == "Made.\n"
    assert (home.project / "one").exists() and (home.project / "two").exists()

    api.script["make three"] = [[tool("Bash", command="touch three")], [say("Made.")]]
    mux.run("send", "a", "make three", "--wait", code=3)
    mux.run("deny", "a")
    assert "interrupted" in mux.refusal("result", "a")
    assert not (home.project / "three").exists()

    options = [{"label": label, "description": "A database"} for label in ("Postgres", "SQLite")]
    question = {"question": "Which store?", "header": "Store", "multiSelect": False, "options": options}
    api.script["ask me"] = [[tool("AskUserQuestion", questions=[question])], [say("Chosen.")]]
    assert "ccmux answer a" in mux.refusal("send", "a", "ask me", "--wait", code=3)
    assert "ccmux answer a" in mux.refusal("approve", "a")
    mux.run("answer", "a", "sqlite")
    assert mux.client.result("a", timeout=PATIENCE).answer == "Chosen."
    assert re.search(r"Which store\?\W+SQLite", str(api.requests[-1]["messages"][-2:]))


@pytest.mark.long
def test_claude_turns_that_do_not_simply_end(mux, api, claude):
    start(mux, claude, "claude")
    api.script["next"] = lambda prompt: [say(f"Got {prompt}.")]

    api.script["slowly"] = [[hold := Hold(), say("Never.")]]
    mux.run("send", "a", "slowly", timeout=PATIENCE)
    assert mux.info("a").state.busy
    hold.wait_until_reached()
    mux.run("interrupt", "a")
    assert ask(mux, "next 1").answer == "Got next 1."

    mux.client.keys("a", "\x1b[200~my\nown\ndraft\x1b[201~", "Up")
    assert "--replace" in mux.refusal("send", "a", "next 2")
    assert ask(mux, "next 2", replace=True).answer == "Got next 2."

    api.script["outlast"] = [[say("Out"), hold := Hold(), say("lasted.")]]
    waiter = mux.background("send", "a", "outlast", "--wait")
    hold.wait_until_reached()
    mux.crash_server()
    mux.run("server", "restart")
    hold.release()
    assert waiter.communicate(timeout=PATIENCE)[0] == b"Out\n\nlasted.\n"
    assert [prompt.strip() for prompt in api.prompts].count("outlast") == 1

    helper = tool("Agent", description="Count", prompt="count sheep", run_in_background=True)
    api.script["delegate"] = [[helper], [say("Delegated.")], [say("There are three.")]]
    api.script["count sheep"] = [[hold := Hold(), say("Three.")]]
    waiter = mux.background("send", "a", "delegate", "--wait")
    hold.wait_until_reached()
    mux.expect("a", "Delegated")
    hold.release()
    assert waiter.communicate(timeout=PATIENCE)[0] == b"There are three.\n"

    api.script["break"] = [[fail(400)]]
    assert "scripted failure" in mux.refusal("send", "a", "break", "--wait", code=4)
    assert ask(mux, "next 3").answer.endswith("next 3.")
    mux.run("send", "a", "/exit")
    mux.wait("a", "exited")
    mux.refusal("send", "a", "next 4", code=5)


@pytest.mark.long
def test_codex_is_driven(mux, openai, tmp_path):
    home = agents.codex_home(tmp_path / "codex", openai.url, trusted=False)
    start(mux, home, "codex", "--no-daemon")
    mux.run("send", "a", "hello", code=3, timeout=PATIENCE)
    assert mux.client.approve("a").confirmation.kind == "trust"
    send_in_a_row(mux, openai, max(SENDS // 2, len(BODIES)), markdown)
    before = dict(openai.usage)
    assert asdict(ask(mux, "task-1000").usage) == {key: openai.usage[key] - before[key] for key in before}

    for file, reply in (("approved", ["approve"]), ("denied", ["deny"]), ("answered", ["answer", "1"])):
        openai.script[f"make {file}"] = [[codex_asks_to_run(f"touch {file}")], [say("Made.")]]
        mux.run("send", "a", f"make {file}", "--wait", code=3)
        mux.run(reply[0], "a", *reply[1:])
        done = mux.run("result", "a", code=1 if file == "denied" else 0)
        assert (home.project / file).exists() == (done.stdout == "Made.\n") == (file != "denied")

    check_drafts_interrupts_and_errors(mux, openai)
    assert "did not take" in mux.refusal("send", "a", "/nonsense")
    assert ask(mux, "task-1001").answer == markdown(1001)


@pytest.mark.long
def test_aider_is_driven(mux, openai, aider):
    # Its pretty output sometimes draws an answer's last lines twice.
    start(mux, aider, "aider", "--no-pretty")
    send_in_a_row(mux, openai, len(BODIES), lambda n: "\n\n".join(f"Answer {n}.{row}" for row in range(1 + n % 3 * 30)))

    for file, reply in (("approved", ["approve"]), ("denied", ["deny"]), ("answered", ["answer", "yes"])):
        openai.script[f"make {file}"] = [[aider_asks_to_run(f"touch {file}")]]
        mux.run("send", "a", f"make {file}", "--wait", code=3)
        mux.run(reply[0], "a", *reply[1:])
        mux.run("result", "a")
        assert (aider.project / file).exists() == (file != "denied")

    check_drafts_interrupts_and_errors(mux, openai)


def check_drafts_interrupts_and_errors(mux, api):
    api.script["next"] = lambda prompt: [say(f"Got {prompt}.")]
    mux.client.keys("a", "\x1b[200~my\nown\ndraft\x1b[201~")
    with pytest.raises(CcmuxError, match="--replace"):
        ask(mux, "next 1")
    assert ask(mux, "next 1", replace=True).answer == "Got next 1."

    for n in (2, 3):
        api.script[f"slowly {n}"] = [[say("So far"), hold := Hold(), say("Never.")]]
        mux.client.send("a", f"slowly {n}", timeout=PATIENCE)
        hold.wait_until_reached()
        mux.client.interrupt("a")
        assert mux.info("a").state == "idle"
    assert ask(mux, "next 4").answer == "Got next 4."

    api.script["break"] = [[fail(400)]]
    with pytest.raises(TurnFailed):
        ask(mux, "break")
    assert ask(mux, "next 5").answer == "Got next 5."
