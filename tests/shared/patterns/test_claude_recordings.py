from functools import cache
from importlib.util import find_spec

import pytest

from ccmux.events import StateChanged
from ccmux.states import State
from tests.support.scoring import (
    RECORDINGS,
    Score,
    events_of,
    in_reads_of,
    name_of,
    recordings,
    score,
    score_unnamed,
    screen_only,
    truth_of,
)

CLAUDE = recordings("claude")
each_recording = pytest.mark.parametrize("path", CLAUDE, ids=name_of)
needs_ghostty = pytest.mark.skipif(not find_spec("pyghostty"), reason="the `fast` extra is not installed")
LONG = (
    "sh slow.sh 2 && echo 'a rather long command that has to wrap in any window narrower than this'"
    " > /home/dev/demo/some_very_long_file_name_that_does_not_fit_anywhere_at_all_really_no_way_0123456789.txt"
)
HERE_DOCUMENT = "cat <<EOF > x.txt\nDo you want to proceed?\n1. Yes\n2. No\nEOF\nsh slow.sh 1"

replayed = cache(events_of)


def dialogs_of(path, alter=iter):
    """Each dialog as it last looked, in order."""
    changes = (event for event in replayed(path, alter=alter) if isinstance(event, StateChanged))
    return list({change.confirmation.id: change.confirmation for change in changes if change.confirmation}.values())


def named(name):
    return RECORDINGS / "claude" / f"{name}.cast.gz"


@each_recording
def test_states_and_facts_are_right(path):
    result = score(truth_of(path), replayed(path, alter=iter))
    assert result.passes, str(result)


@pytest.mark.slow
@pytest.mark.long
def test_the_targets_hold_when_the_agent_is_not_named():
    total = sum(map(score_unnamed, CLAUDE), Score())
    assert total.passes, str(total)


@each_recording
@pytest.mark.long
def test_the_screen_alone_is_enough(path):
    result = score(truth_of(path), replayed(path, alter=screen_only))
    assert result.passes, str(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine", [pytest.param("pyte", marks=pytest.mark.long), pytest.param("ghostty", marks=needs_ghostty)]
)
@pytest.mark.parametrize("alter", [iter, pytest.param(in_reads_of(61), marks=pytest.mark.long)], ids=["whole", "cut"])
@pytest.mark.long
def test_the_targets_hold_on_each_engine_however_the_output_is_cut(engine, alter):
    total = sum((score(truth_of(path), events_of(path, engine, alter)) for path in CLAUDE), Score())
    assert total.passes, str(total)


def test_the_scorer_fails_a_detector_that_misses_dialogs():
    path = named("2.1.358-edit-and-run")
    blind = [event for event in replayed(path, alter=iter) if not getattr(event, "confirmation", None)]
    assert sum("missed" in slip for slip in score(truth_of(path), blind).slips) == 3


@each_recording
def test_every_dialog_comes_with_a_question_and_options(path):
    changes = [event for event in replayed(path, alter=screen_only) if isinstance(event, StateChanged)]
    dialogs = {change.confirmation.id: change.confirmation for change in reversed(changes) if change.confirmation}
    labelled = any(span["accept"] == [State.AWAITING_CONFIRMATION] for span in truth_of(path)["intervals"])
    assert bool(dialogs) == labelled
    for dialog in dialogs.values():
        roles = [option.role for option in dialog.options]
        assert dialog.question
        if dialog.kind == "question":
            assert len(roles) >= 2 and not {"yes", "always"} & set(roles)
        else:
            assert (roles.count("yes"), roles.count("no"), roles.count("other")) == (1, 1, 0), dialog


@pytest.mark.parametrize("name", ["2.0.76-tools-narrow", "2.1.358-tools-narrow-hooks-status"])
def test_a_subject_is_the_whole_command_or_file_however_it_wraps(name):
    subjects = [dialog.subject for dialog in dialogs_of(named(name), screen_only)]
    assert subjects == ["notes.py", LONG, HERE_DOCUMENT, "notes.py", "/etc/passwd", "http://127.0.0.1:9/docs"]


@pytest.mark.parametrize(
    ("name", "yes"),
    [
        ("2.0.76-edit-and-run", ["Yes, proceed", "Yes", "Yes"]),
        ("2.1.197-edit-and-run", ["Yes, I trust this folder", "Yes", "Yes"]),
        ("2.1.358-edit-and-run", ["Yes, I trust this folder", "Yes", "Yes"]),
        ("2.1.358-plan", ["Yes, and switch to default (ask each time) for this session"]),
        ("2.0.76-questions-and-plan", ["Yes, enter plan mode", "Yes, and manually approve edits"]),
        ("2.1.358-questions-and-plan-hooks-status", ["Yes, manually approve edits"]),
        ("2.0.76-mcp-server", ["Use this MCP server"]),
    ],
)
def test_yes_is_the_narrowest_option_and_each_dialog_is_announced_under_one_id(name, yes):
    dialogs = dialogs_of(named(name))
    assert [option.text for dialog in dialogs for option in dialog.options if option.role == "yes"] == yes


@pytest.mark.parametrize(
    "name",
    ["2.0.76-questions-and-plan", "2.1.280-questions-and-plan-narrow", "2.1.358-questions-and-plan-hooks-status"],
)
def test_each_of_several_questions_is_read_with_its_answers(name):
    first, second, review, several = dialogs_of(named(name))[:4]
    assert first.question == "Which store should it use, given all that we have discussed so far today?"
    assert second.question.startswith("Which cache")
    assert [option.text for option in review.options] == ["Submit answers", "Cancel"]
    assert [option.text for option in several.options][:2] == ["Yes please", "Postgres"]
    assert "Submit" in [option.text for option in several.options]


@pytest.mark.parametrize("name", ["2.0.76-edit-and-run", "2.1.197-edit-and-run", "2.1.358-edit-and-run"])
def test_descriptions_name_the_action_and_do_not_churn(name):
    changes = [event for event in replayed(named(name), alter=iter) if isinstance(event, StateChanged)]
    said = [(change.state, change.description) for change in changes]
    assert (State.CODING, "Edit: calc.py") in said
    assert (State.TOOL_USE, "Bash: sh slow.sh 4") in said
    assert len(said) < 25
