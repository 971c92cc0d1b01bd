import pytest

from ccmux.detect.loading import built_in_registry
from ccmux.states import State
from tests.support.claude_screens import (
    DONE,
    IDLE,
    RULE,
    TRANSCRIPT_VIEW,
    Watcher,
    busy,
    frame_of,
    green,
    grey,
    panel,
    permission,
    read,
    screen,
)
from tests.support.virtual_session import CLAUDE_BUSY, VirtualSession

ERROR = screen("❯ go", "● API Error: 400 bad request")
MENU = panel("  Something new", "", "  ❯ 1. One", "    2. Two", "", "  esc to close")
ID = "db1f8ddf-b71c-4c15-8c61-6d87459364eb"


def quoted(text):
    return "● It looks like this:\n" + "\n".join(f"  {row[:56]}" for row in text.split("\n"))


@pytest.mark.parametrize("glyph", "✻*·◍⣾✦")
def test_a_spinner_with_any_glyph_is_busy(glyph):
    assert read(busy(spinner=f"{glyph} Musing…", footer="")).state is State.THINKING


def test_the_line_that_ends_a_turn_is_not_a_spinner():
    assert read(IDLE).state is State.IDLE


def test_a_still_spinner_is_told_from_an_answer_by_its_colour():
    words = "Musing… (3s · ↓ 40 tokens)"
    assert read(screen(f"● {green(words)}", footer="")).state is State.THINKING
    assert read(screen(f"● {words}", footer="")).state is State.IDLE
    assert read(f"● {words}\n\n{RULE}\n❯\xa0\n{RULE}").state is State.THINKING


def test_an_answer_that_the_terminal_wrapped_to_the_first_column_is_not_a_spinner():
    assert read(screen("● It ran\n, and ran on…")).state is State.IDLE


def test_the_spinner_is_found_far_above_the_bottom():
    todos = "✻ Musing…\n  ⎿  ◼ Fix it\n" + "\n".join(["     ◻ Test it"] * 8)
    assert read(busy(spinner=todos, footer="\n".join(["  status"] * 10))).state is State.THINKING


def test_a_spinner_in_the_status_line_is_not_claudes():
    assert read(screen(DONE, footer="  ✻ Building… 3s")).state is State.IDLE


def test_a_grey_prompt_is_busy_when_nothing_else_says_so():
    assert read(screen("● An answer", draft="typed", prompt=grey("❯"), footer="")).state is State.THINKING


def test_without_colours_a_turn_is_held_while_its_answer_grows():
    watcher = Watcher()
    watcher.show(busy())
    assert watcher.show(f"● An answer\n\n{RULE}\n❯\xa0typed\n{RULE}").state is State.THINKING
    assert watcher.wait(watcher.tracker.deadline(watcher.now) - watcher.now + 0.01).state is State.IDLE
    assert watcher.show(f"● An answer\n\n{RULE}\n❯\xa0typed on\n{RULE}").state is State.IDLE


@pytest.mark.parametrize(
    "text", [permission(), busy(), ERROR, "✻ Waiting for 1 background agent to finish", "⎿ API Error: 500"]
)
def test_an_answer_that_quotes_the_interface_is_only_an_answer(text):
    assert read(screen(quoted(text))).state is State.IDLE


def test_a_file_that_quotes_a_dialog_is_not_a_dialog():
    rows = "\n".join(f"      {n} {row[:50]}" for n, row in enumerate(permission().split("\n")))
    reading = read(busy(f"● Write(notes.md)\n  ⎿  Wrote 12 lines\n{rows}"))
    assert (reading.state, reading.description) == (State.CODING, "Write: notes.md")


def test_a_draft_that_quotes_a_dialog_is_only_a_draft():
    reading = read(screen(DONE, draft="1. Yes\n  Do you want to proceed? esc to interrupt"))
    assert (reading.state, reading.description) == (State.IDLE, "")
    assert reading.draft == "1. Yes\nDo you want to proceed? esc to interrupt"


@pytest.mark.parametrize(
    ("shown", "draft"),
    [
        ("", ""),
        ("\x1b[2mrun the tests\x1b[22m", ""),
        (grey("run the tests"), ""),
        ("\x1b[7mr\x1b[27m\x1b[2mun the tests\x1b[22m", ""),
        ('Try "fix the bug"', ""),
        ("run the tests", "run the tests"),
        ("\x1b[7mr\x1b[27m", "r"),
        ("\n  on the second row", "on the second row"),
    ],
)
def test_a_placeholder_is_not_a_draft(shown, draft):
    assert read(screen(DONE, draft=shown)).draft == draft


def test_shell_mode_counts_as_a_draft():
    assert read(screen(DONE, prompt="!")).draft == "!"


def test_the_box_of_the_agents_view_takes_no_prompt():
    reading = read(screen(prompt=grey("❯"), draft=grey("describe a task"), footer="  enter to open · space to reply"))
    assert (reading.state, reading.draft) == (State.IDLE, None)


def test_a_dialog_that_no_rule_knows_is_a_confirmation():
    watcher = Watcher()
    watcher.show(IDLE)
    reading = watcher.show(MENU)
    assert (reading.state, reading.draft, reading.dialog.kind) == (State.AWAITING_CONFIRMATION, None, "other")
    assert [option.text for option in reading.dialog.options] == ["One", "Two"]


def test_a_screen_that_no_rule_knows_has_no_reading():
    watcher = Watcher()
    watcher.show(IDLE)
    assert watcher.show("Something else entirely") is None


@pytest.mark.parametrize(
    ("keys", "state"), [("/new-menu\r", State.IDLE), ("\x1bp", State.IDLE), ("do it\r", State.AWAITING_CONFIRMATION)]
)
def test_a_menu_is_idle_only_if_the_user_opened_it(keys, state):
    watcher = Watcher()
    watcher.show(IDLE)
    watcher.press(keys)
    reading = watcher.show(MENU)
    assert (reading.state, reading.draft) == (state, None)


def test_a_permission_is_a_confirmation_even_just_after_a_command():
    watcher = Watcher()
    watcher.show(IDLE)
    watcher.press("/status\r")
    assert watcher.show(permission()).state is State.AWAITING_CONFIRMATION


def test_a_spinner_that_outlasts_a_local_command_is_busy_with_no_new_frame():
    watcher = Watcher()
    watcher.show(IDLE)
    watcher.press("/clear\r")
    assert watcher.show(busy()).state is State.IDLE
    assert watcher.tracker.deadline(watcher.now) < watcher.now + 1
    assert watcher.wait(1).state is State.THINKING


def test_keys_pick_by_number_or_from_the_selection():
    assert read(permission()).dialog.keys == (("1",), ("2",), ("3",))
    trust = panel(" Trust this folder?", "", " /srv/app", "", " ❯ No, exit", "   Yes, I trust this folder", above="")
    dialog = read(trust).dialog
    assert (dialog.kind, dialog.subject, dialog.keys) == ("trust", "/srv/app", (("Enter",), ("Down", "Enter")))


def test_no_digit_is_typed_into_a_text_field():
    dialog = read(permission(options=("  1. Yes", "❯ 2. Type here to tell Claude what to do differently"))).dialog
    assert dialog.keys == (("Up", "Enter"), ("Escape",))


def test_a_yes_that_no_rule_knows_is_not_taken_for_the_narrow_one():
    dialog = read(permission(options=("❯ 1. Yes, for ever", "  2. Yes", "  3. No"))).dialog
    assert [option.role for option in dialog.options] == ["always", "yes", "no"]


def test_a_dialog_under_the_transcript_view_still_waits_but_takes_no_keys():
    watcher = Watcher()
    watcher.show(permission())
    reading = watcher.show(panel("  dialog waiting · Showing detailed transcript"))
    assert (reading.state, reading.dialog.subject) == (State.AWAITING_CONFIRMATION, "make test")
    assert not any(reading.dialog.keys) and not reading.dialog.dismiss


@pytest.mark.parametrize(("before", "state"), [(IDLE, State.IDLE), (busy(), State.THINKING)])
def test_the_transcript_view_keeps_the_state(before, state):
    watcher = Watcher()
    watcher.show(before)
    reading = watcher.show(TRANSCRIPT_VIEW)
    assert (reading.state, reading.draft) == (state, None)


@pytest.mark.parametrize(
    ("entry", "state", "description"),
    [
        ("  Bash(make test)\n  ⎿  Running…", State.TOOL_USE, "Bash: make test"),
        ("● Running the tests · 5s\n  ⎿  $ make test (5s · 1 line)", State.TOOL_USE, "Bash: make test"),
        ("● Reading 2 files… (ctrl+o to expand)\n  ⎿  a.py", State.TOOL_USE, "Reading 2 files"),
        (f"{green('●')} Bash(make test)\n  ⎿  ok", State.THINKING, ""),
        (f"{green('●')} Update(calc.py)\n  ⎿  Added 1 line", State.CODING, "Edit: calc.py"),
        (f"{green('●')} Update(calc.py)\n  ⎿  Added 1 line\n\n● Fixed.", State.THINKING, ""),
        ("● Now the fix.\n\n  Update(calc.py)", State.CODING, "Edit: calc.py"),
        ("● Finished (no errors)", State.THINKING, ""),
        ("● I changed add(a, b)", State.THINKING, ""),
        ("● Web Search(pyte)", State.TOOL_USE, "Web Search: pyte"),
        ("● docs - look_up (MCP)(name: pyte)", State.TOOL_USE, "docs - look_up: name: pyte"),
        ("● ┌───────┐\n  │ Build │\n  ├───────┤", State.THINKING, ""),
        (f"{green('●')} Bash(make)\n  ⎿  Running in the background (↓ to manage)\n\n● It runs.", State.THINKING, ""),
    ],
)
def test_the_newest_entry_says_what_claude_is_doing(entry, state, description):
    reading = read(busy(entry))
    assert (reading.state, reading.description) == (state, description)


def test_an_edit_beats_the_word_thinking_until_that_cannot_be_a_leftover():
    watcher, thinking = Watcher(), "✻ Musing… (2s · thinking)"
    watcher.show(busy(spinner=thinking))
    assert watcher.show(busy("● Update(calc.py)\n  ⎿  Added 1 line", spinner=thinking)).state is State.CODING
    assert watcher.wait(2.5).state is State.THINKING


def test_an_error_holds_until_a_key_and_does_not_come_back():
    watcher = Watcher()
    assert watcher.show(ERROR).description == "API Error: 400 bad request"
    assert watcher.press("\x1b[I").state is State.ERROR
    assert watcher.press("x").state is State.IDLE
    assert watcher.show(ERROR).state is State.IDLE


def test_a_turn_that_fails_before_it_is_seen_busy_is_an_error_again():
    watcher = Watcher()
    watcher.show(ERROR)
    watcher.press("again\r")
    watcher.show(ERROR)
    assert watcher.wait(0.5).state is State.ERROR


@pytest.mark.parametrize("cols", [40, 44, 52, 60, 120])
def test_the_session_id_is_read_however_the_exit_hint_wraps(cols):
    watcher = Watcher()
    watcher.show(f"Resume this session with:\nclaude --permission-mode default --resume {ID}", cols=cols)
    assert watcher.tracker.facts().session_id == ID


def test_the_model_follows_the_banner_and_the_model_command_but_no_quotation():
    watcher = Watcher()
    watcher.show(screen("▝▜█████▛▘  Opus 5.6 · API Usage Billing"))
    lies = f"▝▜█████▛▘  Haiku 3 · API Usage Billing\nResume this session with:\nclaude --resume {ID}"
    watcher.show(screen(quoted(f"{lies}\n❯ /model\n⎿  Set model to Haiku 3")))
    assert (watcher.tracker.facts().model, watcher.tracker.facts().session_id) == ("Opus 5.6", None)
    watcher.show(screen("▝▜█████▛▘  Opus 5.6 · API Usage Billing", "❯ /model\n  ⎿  Set model to Sonnet 5 and saved"))
    assert watcher.tracker.facts().model == "Sonnet 5"


def test_turn_tokens_start_again_with_each_turn():
    watcher = Watcher()
    watcher.show(busy(spinner="✻ Musing… (9s · ↓ 1.4k tokens)"))
    watcher.show(IDLE)
    assert watcher.tracker.facts().turn_tokens == 1400
    watcher.show(busy(spinner="✻ Musing…"))
    assert watcher.tracker.facts().turn_tokens is None


@pytest.mark.parametrize(("text", "live"), [(IDLE, True), (busy(), True), (f"{IDLE}\n$ ", False), ("❯ ", False)])
def test_only_a_live_interface_is_recognised(text, live):
    assert built_in_registry().require("claude").shows(frame_of(text), ()) is live


@pytest.mark.parametrize("pointers", ["❯ ", " ❯"])
def test_a_dialog_inside_a_sheet_is_read_with_its_options(pointers):
    rows = ["▔" * 40 + " ◐ /effort ▔", "", "  " + "─" * 50, "   Exit plan mode?", "", "    Claude wants to", ""]
    dialog = read("\n".join([*rows, f"    {pointers[0]} 1. Yes", f"    {pointers[1]} 2. No"])).dialog
    assert (dialog.kind, dialog.question) == ("plan", "Exit plan mode?")
    assert [option.role for option in dialog.options] == ["yes", "no"]


@pytest.mark.parametrize(("seconds", "last"), [(0.1, []), (2, ["awaiting_confirmation"])], ids=["redrawn", "it stays"])
def test_a_screen_that_a_resize_has_garbled_is_no_dialog_unless_it_stays(seconds, last):
    session = VirtualSession(agent="claude", cols=80)
    session.show(CLAUDE_BUSY)
    session.monitor.resize(60, 24, session.now)
    session.show(f"● 1. An answer\n{RULE}\n❯ 6. of numbered rows\n  7. that goes on", then=seconds)
    session.show(CLAUDE_BUSY, then=2)
    assert session.states[:2] == ["thinking", *last]
