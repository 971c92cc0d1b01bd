import pytest

from ccmux.states import State
from tests.support.replays import named, picks
from tests.support.virtual_session import VirtualSession

CHAT, TOOLS, NARROW = "0.72.0-chat-120x36", "0.72.0-tools-120x36", "0.72.0-chat-50x20"
QUESTIONS, SCROLLBAR, OLD = "0.72.0-questions-and-plan-100x30", "0.72.0-tools-scrollbar-80x30", "0.24.0-tools-100x30"
LONG = "echo the checks have started and will take a little while to finish > log.txt; cat log.txt; sleep 3"


def gemini(name):
    return named("gemini", name)


def shaded(text):
    return f"{'▄' * 60}\n > {text}\n{'▀' * 60}\n"


def framed(*rows):
    return "\n".join([f"╭{'─' * 54}╮", *(f"│ {row:<52} │" for row in rows), f"╰{'─' * 54}╯\n"])


BOX = f"\x1b[?2004h{'─' * 60}\n Shift+Tab to accept edits\n{shaded('  Type your message or @path/to/file')}"
AT_WORK = f"{shaded('go')}\n ⠼ Thinking... (esc to cancel, 1s)\n{BOX}"


@pytest.fixture
def session():
    return VirtualSession(agent="gemini")


def test_each_option_has_its_role_and_its_keys():
    assert picks(gemini(CHAT).during("folder trust")) == [
        ("Trust folder (demo)", "yes", "1"),
        ("Trust parent folder (dev)", "always", "2"),
        ("Don't trust", "no", "3"),
    ]
    assert picks(gemini(TOOLS).during("file edit approval")) == [
        ("Allow once", "yes", "1"),
        ("Allow for this session", "always", "2"),
        ("Modify with external editor", "other", "3"),
        ("No, suggest changes", "no", "4"),
    ]


@pytest.mark.parametrize("name", [SCROLLBAR, OLD])
def test_a_subject_is_the_whole_command_or_file(name):
    # A resize that changes more than the wrapping gives the same dialog a second id.
    subjects = list(dict.fromkeys(dialog.subject for dialog in gemini(name).dialogs if dialog.kind == "permission"))
    assert subjects == [LONG, "calc.py", "table.py", "rm -r build\ntouch gone"]


def test_each_of_several_requests_and_questions_is_a_dialog_of_its_own():
    assert [(dialog.kind, dialog.subject or dialog.question) for dialog in gemini(QUESTIONS).dialogs] == [
        ("permission", "sleep 3; touch a"),
        ("permission", "touch b"),
        ("permission", "http://127.0.0.1:8787/page"),
        ("question", "Which database should the calculator keep its history in?"),
        ("question", "Keep it?"),
        ("question", "What name?"),
        ("question", "Review your answers:"),
        ("plan", "Ready to start implementation?"),
    ]


def test_the_narrowest_yes_to_a_plan_is_not_the_first():
    assert picks(gemini(QUESTIONS).during("plan"))[:2] == [
        ("Yes, automatically accept edits", "always", "1"),
        ("Yes, manually accept edits", "yes", "2"),
    ]


def test_a_draft_is_not_the_placeholder_and_shell_mode_takes_no_prompt():
    notes = ("first prompt", "draft in mid-turn", "command list", "model menu")
    assert [gemini(NARROW).during(note).draft for note in notes] == ["", "a draft\nof two lines", "/mod", None]
    assert [gemini(QUESTIONS).during(note).draft for note in ("after the shell", "yolo")] == [None, ""]


def test_descriptions_name_the_action_or_the_error():
    assert (State.TOOL_USE, "Shell: sleep 3 && echo checks finished") in gemini(TOOLS).said
    assert (State.CODING, "Edit: calc.py") in gemini(TOOLS).said
    assert (State.ERROR, "Request had invalid authentication credentials.") in gemini("0.72.0-errors-120x36").said


@pytest.mark.parametrize(("name", "model"), [(TOOLS, "gemini-2.5-pro"), (NARROW, None)])
def test_the_model_is_known_only_if_the_footer_has_all_of_it(name, model):
    facts = gemini(name).facts[-1]
    assert (facts.model, facts.session_id) == (model, gemini(name).truth["session_id"])


def test_it_is_not_ready_until_it_takes_a_paste(session):
    session.show(BOX.replace("2004h", "2004l"), then=1)
    assert session.info.state == "starting"
    session.show(BOX)
    assert session.info.state == "idle"


@pytest.mark.parametrize(
    "left", [shaded("go"), shaded("go") + framed("✓  Shell cat notes", "Do you want to proceed?", "● 1. Allow once")]
)
def test_the_state_holds_while_the_bottom_is_erased(session, left):
    for screen in (AT_WORK, left, AT_WORK):
        session.show(screen, then=1)
    assert session.states == ["thinking"]


def test_a_command_that_has_the_keyboard_runs_with_no_spinner(session):
    session.show(shaded("go") + framed(f"⊶  Shell read name{'(Shift+Tab to unfocus)':>34}", "name?") + BOX)
    assert (session.info.state, session.info.description) == ("tool_use", "Shell: read name")


def test_a_dialog_that_no_rule_names_waits_and_has_no_yes(session):
    session.show(AT_WORK)
    session.show(shaded("go") + framed("Usage limit reached.", "", "● 1. Keep trying", "  2. Stop"))
    assert (session.info.state, session.info.description) == ("awaiting_confirmation", "Usage limit reached.")
    assert picks(session.detector.reading) == [("Keep trying", "other", "1"), ("Stop", "other", "2")]
