import pytest

from ccmux.states import State
from tests.support.replays import named, picks
from tests.support.virtual_session import VirtualSession

FULL, NARROW, CHAT = "0.86.2-full-120x36", "0.86.2-tools-50x20", "0.86.2-chat-60x24"
COMMANDS, NO_EDITOR = "0.86.2-commands-80x24", "0.86.2-no-line-editor-80x24"
LONG = "echo the checks have started and will take a little while to finish > log.txt; cat log.txt; sleep 3"
READING, BUSY = "\x1b[?2004h", "\x1b[?2004l"
RULE = "─" * 60
TOKENS = "Tokens: 2.5k sent, 12 received."


def aider(name):
    return named("aider", name)


@pytest.fixture
def session():
    session = VirtualSession(agent="aider")
    session.print(f"{RULE}\n{READING}> ")
    return session


def ask(session, text):
    session.type(f"{text}\r")
    session.print(f"{BUSY}\n")


def test_each_option_has_its_role_and_its_keys():
    assert picks(aider(COMMANDS).during("first of two")) == [
        ("Yes", "yes", "y", "Enter"),
        ("No", "no", "n", "Enter"),
        ("Skip all", "other", "s", "Enter"),
        ("Don't ask again", "other", "d", "Enter"),
    ]


@pytest.mark.parametrize("name", [NARROW, NO_EDITOR])
def test_a_question_and_its_subject_are_whole_wherever_the_window_cuts_them(name):
    assert [(dialog.question, dialog.subject) for dialog in aider(name).dialogs] == [
        ("Run shell command?", LONG),
        ("Add command output to the chat?", ""),
        ("Allow edits to file that has not been added to the chat?", "calc.py"),
        ("Create new file?", "table.py"),
        ("Run shell commands?", "rm -r build\ntouch gone"),
    ]


@pytest.mark.parametrize("cols", range(30, 60))
def test_a_question_is_read_at_any_width(cols):
    session = VirtualSession(agent="aider", cols=cols)
    question = "Allow edits to file that has not been added to the chat?"
    session.print(f"\ncalc.py\n{READING}{question} (Y)es/(N)o/(A)ll/(S)kip all [Yes]: ")
    dialog = session.info.confirmation
    assert (dialog.question, dialog.subject) == (question, "calc.py")
    assert [option.role for option in dialog.options] == ["yes", "no", "always", "other"]


def test_a_script_with_a_blank_line_is_the_whole_subject(session):
    ask(session, "go")
    session.print(f"{TOKENS}\n\nrm -r src\n\nls\n{READING}Run shell commands? (Y)es/(N)o [Yes]: ")
    assert session.info.confirmation.subject == "rm -r src\n\nls"


def test_a_draft_is_joined_across_rows_and_is_never_a_question(session):
    session.print(f"{'x' * 58}\n> yz\n> Really? (Y)es/(N)o [Yes]: ")
    assert session.info.state == "idle"
    assert session.detector.reading.draft == f"{'x' * 58}yz\nReally? (Y)es/(N)o [Yes]:"
    assert aider(CHAT).during("command list").draft == "/mod"


def test_commands_of_its_own_are_no_turn_and_can_change_the_model():
    replay = aider(COMMANDS)
    assert [state for state, _ in replay.said].count(State.THINKING) == 1
    assert [facts.model for facts in replay.facts] == ["openai/scripted-model", "gpt-4o"]


def test_an_answer_cannot_name_the_model_or_fake_an_error():
    replay = aider(CHAT)
    assert [facts.model for facts in replay.facts] == ["openai/scripted-model"]
    (error,) = (description for state, description in replay.said if state == "error")
    assert error.startswith("The scripted request was not accepted")


def test_a_command_runs_whatever_it_prints(session):
    ask(session, "/run npm test")
    session.print("\n> demo@1.0.0 test\n> jest\n\n" + "ok\n" * 40)
    assert (session.info.state, session.info.description) == ("tool_use", "Shell: npm test")
    session.print("Added 44 lines of output to the chat.\n")
    assert session.info.state == "thinking"


@pytest.mark.parametrize("answer", ["", "y", "Yes"])
def test_an_approved_command_runs_however_it_was_approved(session, answer):
    ask(session, "go")
    session.print(f"{TOKENS}\n\nmake\n{READING}Run shell command? (Y)es/(N)o [Yes]: ")
    session.print(f"{answer}\n{BUSY}\nRunning make\n")
    assert (session.info.state, session.info.description) == ("tool_use", "Shell: make")


def test_redrawing_after_a_resize_is_not_work(session):
    session.monitor.resize(50, 24, session.now)
    session.print(f"\r\x1b[J{BUSY}", then=0.3)
    session.print(f"{READING}> ", then=2)
    assert session.states == ["idle"]


def test_a_program_that_prints_the_banner_is_not_aider():
    session = VirtualSession()
    session.run("python show_log.py")
    session.print(f"Aider v0.86.2\nMain model: gpt-4.1 with diff edit format\n{RULE}\n> go\n\n{TOKENS}\n")
    assert session.info.agent is None


def test_a_named_prompt_and_a_braille_spinner_need_no_line_editor():
    session = VirtualSession()
    session.print("aider> ")
    session.type("go\r")
    session.print("⠋ Thinking")
    session.print("\r\x1b[KDone.\naider> ")
    assert (session.info.agent, session.states) == ("aider", ["idle", "thinking", "idle"])
