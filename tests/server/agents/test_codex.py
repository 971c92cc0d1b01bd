import pytest

from ccmux.events import Usage
from tests.support.transcripts import Thread

ONE, TWO = Usage(30, 5, 0, 70), Usage(60, 10, 0, 140)


def test_the_rollout_that_the_process_holds_open_is_its_own(start):
    codex = start("codex", "--no-daemon")
    own, other = Thread(codex), Thread(codex)
    codex.hold_open(own.path)
    for thread in (own, other):
        thread.prompt("hi")
        thread.spend("r1")
    facts = codex.poll()
    assert (facts.session_id, facts.model, facts.usage, facts.cost) == (own.id, "gpt-test", ONE, None)


def test_with_a_daemon_the_only_codex_in_a_folder_owns_the_prompts_made_there(start):
    codex = start("codex")
    Thread(codex, cwd="/elsewhere").prompt("hi")
    assert codex.poll().session_id is None
    for thread, usage in ((Thread(codex), ONE), (Thread(codex), TWO)):
        thread.prompt("hi")
        thread.spend("r1")
        assert (codex.poll().session_id, codex.facts.usage) == (thread.id, usage)


def test_two_started_together_in_one_folder_are_told_apart_only_by_a_marked_prompt(start):
    first, second = start("codex"), start("codex")
    thread = Thread(first)
    thread.prompt("whose?")
    assert (first.poll().session_id, second.poll().session_id) == (None, None)
    second.watch.turns.mark("mine")
    thread.prompt("mine")
    assert (first.poll().session_id, second.poll().session_id) == (None, thread.id)


def test_a_resumed_thread_is_known_from_the_command_line(start):
    thread = Thread(start("codex"))
    thread.spend("r1")
    resumed = start("codex", "resume", thread.id)
    assert (resumed.poll().session_id, resumed.facts.usage) == (thread.id, ONE)


def test_a_subagents_tokens_are_added(start):
    codex = start("codex")
    thread = Thread(codex)
    thread.prompt("hi")
    thread.spend("r1")
    Thread(codex, session_id=thread.id, source={"subagent": {}}).spend("r2")
    Thread(codex).spend("r3")
    codex.until(lambda: codex.facts.usage == TWO)
    assert codex.facts.session_id == thread.id


def test_an_older_versions_repeated_totals_are_counted_once(start):
    codex = start("codex")
    thread = Thread(codex)
    thread.prompt("hi")
    last = {"input_tokens": 100, "cached_input_tokens": 70, "output_tokens": 5}
    for replies in (1, 1, 2, 2):
        total = {name: tokens * replies for name, tokens in last.items()}
        thread.write("event_msg", type="token_count", info={"total_token_usage": total, "last_token_usage": last})
    assert codex.poll().usage == TWO


@pytest.mark.parametrize(
    ("ending", "outcome", "answer"),
    [
        ({"type": "task_complete", "last_agent_message": "Done."}, "done", "Done."),
        ({"type": "task_complete", "error": {"message": "No quota."}}, "error", "No quota."),
        ({"type": "turn_aborted"}, "interrupted", ""),
    ],
)
def test_a_turn_tells_how_it_ended(start, ending, outcome, answer):
    codex = start("codex")
    mark, thread = codex.watch.turns.mark("go"), Thread(codex)
    thread.prompt("go")
    codex.poll()
    assert not codex.watch.turns.since(mark).finished
    thread.write("event_msg", **ending)
    codex.poll()
    turn = codex.watch.turns.since(mark)
    assert (turn.finished, turn.outcome, turn.answer) == (True, outcome, answer)


@pytest.mark.parametrize("options", [["--no-daemon"], []], ids=["alone", "daemon"])
def test_a_thread_is_followed_into_its_next_file_after_a_prompt_is_edited(start, options):
    codex = start("codex", *options)
    thread = Thread(codex)
    if options:
        codex.hold_open(thread.path)
    thread.prompt("first")
    thread.spend("r1")
    assert codex.poll().usage == ONE
    thread.path = thread.path.with_stem(f"{thread.path.stem}_01a2aea9-0d6f-7063-a2ba-79d071c8019f")
    thread.write("session_meta", id=thread.id, session_id=thread.id, cwd=str(codex.folder))
    if options:
        codex.hold_open(thread.path)
    mark = codex.watch.turns.mark("edited")
    thread.prompt("edited")
    thread.spend("r2")
    thread.write("event_msg", type="task_complete", last_agent_message="Anew.")
    assert (codex.poll().usage, codex.watch.turns.since(mark).answer) == (TWO, "Anew.")
    assert start("codex", "resume", thread.id).poll().usage == TWO


@pytest.mark.parametrize(("tier", "cost"), [("default", 2), ("priority", 4), ("unheard-of", None)])
def test_a_service_tier_changes_the_price_or_leaves_it_unknown(start, tier, cost):
    codex = start("codex")
    thread = Thread(codex)
    thread.prompt("hi")
    thread.write("event_msg", type="thread_settings_applied", thread_settings={"service_tier": tier})
    usage = {"output_tokens": 200_000}
    thread.write("token_usage_record", thread_id=thread.id, response_id="r", model="gpt-6.2-sol", usage=usage)
    assert codex.poll().cost == cost
