from ccmux.states import State
from tests.support.replays import named, picks
from tests.support.virtual_session import VirtualSession

FULL, NARROW = "1.19.5-full-120x36", "1.19.5-chat-50x20"
SIDEBAR, PLAIN = "1.19.5-questions-sidebar-160x40", "1.19.5-tools-plain-130x30"
LONG = "echo the checks have started and will take a little while to finish > log.txt; cat log.txt; sleep 3"


def opencode(name):
    return named("opencode", name)


def test_the_keys_of_each_option_start_from_the_highlighted_one():
    assert picks(opencode(FULL).during("shell command approval")) == [
        ("Allow once", "yes", "Enter"),
        ("Allow always", "always", "Right", "Enter"),
        ("Reject", "no", "Escape"),
    ]
    assert picks(opencode(SIDEBAR).during("always is selected"))[0] == ("Allow once", "yes", "Left", "Enter")


def test_a_subject_is_the_whole_command_or_file_and_none_of_the_sidebar():
    # A resize that changes more than the wrapping gives the same dialog a second id.
    subjects = list(dict.fromkeys(dialog.subject for dialog in opencode(PLAIN).dialogs))
    assert subjects == [LONG, "calc.py", "table.py", "rm -r build\ntouch gone"]


def test_each_step_of_a_question_or_a_refusal_has_its_own_options():
    replay = opencode(SIDEBAR)
    assert [text for text, *_ in picks(replay.during("question"))] == [
        "Yes, SQLite",
        "Postgres",
        "Type your own answer",
    ]
    assert picks(replay.during("review")) == [("Submit", "other", "Enter")]
    assert picks(replay.during("confirm always")) == [("Confirm", "always", "Enter"), ("Cancel", "no", "Escape")]
    assert picks(replay.during("reason")) == [("Reject", "no", "Enter")]


def test_a_draft_is_neither_the_placeholder_nor_the_sidebar_nor_a_menu():
    notes = ("first prompt", "draft in mid-turn", "command list", "model menu", "palette in mid-turn")
    assert [opencode(NARROW).during(note).draft for note in notes] == ["", "a draft\nof two lines", "/mod", None, None]
    assert [opencode(SIDEBAR).during(note).draft for note in ("turn finished", "shell draft")] == ["", None]


def test_descriptions_name_the_action_or_the_error():
    said = opencode(FULL).said
    assert (State.TOOL_USE, "Shell: sleep 3 && echo checks finished") in said
    assert (State.CODING, "Edit: calc.py") in said
    assert (State.ERROR, "Incorrect API key provided.") in said
    assert (State.TOOL_USE, "General Task — Survey the code") in opencode(SIDEBAR).said


def test_an_old_error_does_not_come_back_when_a_menu_closes():
    assert [state for state, _ in opencode(NARROW).said].count(State.ERROR) == 1


def test_the_model_is_named_without_its_provider():
    replay = opencode(NARROW)
    known = [(facts.model, facts.session_id) for facts in replay.facts]
    assert known == [("Coder 2.5", None), ("Coder 2.5", replay.truth["session_id"])]


def test_a_commands_output_that_quotes_a_dialog_or_a_spinner_is_only_output():
    session = VirtualSession(agent="opencode")
    rows = ["", "  $ cat notes", "", "  ⠋ make", "  △ Permission required", "   Allow once   Allow always   Reject", ""]
    output = "\n".join(f"  ┃{row}" for row in rows)
    box = "  ┃\n  ┃\n  ┃\n  ┃  Build · Coder\n  ╹▀▀▀▀▀▀▀▀▀▀"
    session.show(f"\x1b[?1049h{output}\n\n     ▣  Build · Coder\n\n{box}\n   ■■⬝⬝⬝⬝⬝⬝  esc interrupt")
    assert session.states == ["thinking"]
