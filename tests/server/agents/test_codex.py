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
    for thread in (Thread(codex), Thread(codex)):
        thread.prompt("hi")
        thread.spend("r1")
        assert (codex.poll().session_id, codex.facts.usage) == (thread.id, ONE)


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
