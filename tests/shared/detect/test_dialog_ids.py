"""An id never answers a command other than the one that it was shown with."""

import base64
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccmux.detect.observations import HookCall
from ccmux.formats.recording import read_recording
from tests.support.claude_screens import panel
from tests.support.scoring import RECORDINGS, truth_of
from tests.support.setups import agent_names
from tests.support.virtual_session import CLAUDE_BUSY, VirtualSession

# Each is one small change away from another.
COMMANDS = (
    "ls",
    "ls; rm -rf ~",
    "git push --force",
    "rm -rf ./build",
    "rm -rf . /build",
    "rm -rf ./build/*",
    "echo rm -rf x",
    "echo\nrm -rf x",
    "rm 'a b'",
    "rm 'a  b'",
    "rm -f one two three four five six seven eight nine ten ./build",
    "rm -f one two three four five six seven eight nine ten . /build",
)
LAYOUTS = ("shell", "tall", "unknown", "edit")


def dialog(command, cols, layout="shell", selected=1):
    """A tall dialog has lost its top, an unknown one has no subject, and an edit's subject is its file."""
    wrapped = [row for line in command.split("\n") for row in textwrap.wrap(line, cols - 4)]
    rule, dashes, rows = "─" * cols, "╌" * cols, [f" {row}" for row in wrapped]
    above = {
        "shell": ["❯ go", "", rule, " Bash command", dashes, *rows, dashes, " Do you want to proceed?"],
        "tall": [*rows, dashes, " Do you want to proceed?"],
        "unknown": ["❯ go", "", rule, " Sandbox", *rows, " Go on?"],
        "edit": [rule, " Edit file", " a.sh", dashes, *rows, dashes, " Do you want to make this edit to a.sh?"],
    }[layout]
    options = [f" {'❯' if n == selected else ' '} {n}. {text}" for n, text in enumerate(("Yes", "No"), 1)]
    return "\n".join([*above, *options, "", " Esc to cancel"])


def started(cols=60):
    session = VirtualSession(cols=cols)
    session.run("claude")
    session.show(CLAUDE_BUSY)
    return session


def request(session, then=0.05, tool="Bash", **arguments):
    payload = {"hook_event_name": "PermissionRequest", "tool_name": tool, "tool_input": arguments}
    session.observe(HookCall(payload, session.now), then)


def answerable(session):
    """The id that `approve` would take now."""
    open_dialog = session.detector.reading.dialog
    if open_dialog and any(open_dialog.keys) and not session.monitor.behind:
        return session.detector.confirmation.id
    return None


def test_a_tick_gives_its_new_id_at_once_so_that_the_next_answer_is_not_refused():
    def question(mark):
        rows = (f"  ❯ 1. [{mark}] Postgres", "    2. [ ] SQLite", "    3. [ ] Type something else", "       Submit")
        return panel("  Ask · Store", "  Which store?", *rows)

    session = started(cols=120)
    session.show(question(" "))
    before = answerable(session)
    session.press("1")
    session.show(question("✔"), then=0.05)
    told = session.info.confirmation
    session.wait(2)
    assert told.options[0].ticked
    assert before != told.id == answerable(session)


STEPS = st.one_of(
    st.tuples(st.just("command"), st.sampled_from(COMMANDS)),
    st.tuples(st.just("command"), st.sampled_from(COMMANDS)),
    st.tuples(st.just("resize"), st.sampled_from((44, 60, 80))),
    st.tuples(st.just("key"), st.sampled_from(("\x1b[B", "\x1b[A", "x", "\t", "\r", "1", "\x1b"))),
    st.tuples(st.just("hook"), st.sampled_from((None, *COMMANDS))),
    st.tuples(st.just("cover"), st.sampled_from(("", CLAUDE_BUSY))),
    st.tuples(st.just("layout"), st.sampled_from(LAYOUTS)),
    st.tuples(st.sampled_from(("repaint", "restart")), st.none()),
)


@pytest.mark.slow
@pytest.mark.parametrize("examples", [60, pytest.param(600, marks=pytest.mark.long)])
def test_no_order_of_repaints_resizes_hooks_and_keys_gives_two_commands_one_id(examples):
    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(
        st.sampled_from(LAYOUTS),
        st.lists(st.tuples(STEPS, st.sampled_from((0.0, 0.04, 0.15, 0.6, 4.0))), min_size=6, max_size=25),
    )
    def check(layout, steps):
        session, command, selected, shown_with = started(), COMMANDS[0], 1, {}
        for (step, value), pause in [(("repaint", None), 0.04), *steps]:
            match step:
                case "command":
                    command = value
                case "layout":
                    layout = value
                case "resize":
                    session.monitor.resize(value, 24, session.now)
                case "key":
                    session.press(value)
                    selected = {"\x1b[B": 2, "\x1b[A": 1}.get(value, selected)
                case "hook":  # it may be late, or early, and so name any command
                    request(session, 0.0, command=value or command)
                case "cover":
                    session.show(value, pause)
                case "restart":
                    session = session.restarted()
            session.show(dialog(command, session.terminal.cols, layout, selected), pause)
            if id := answerable(session):
                # Where a row is cut just at the difference, two commands look alike at that one width.
                first = shown_with.setdefault(id, command)
                cols = session.terminal.cols
                assert first == command or dialog(first, cols) == dialog(command, cols)
                if layout == "shell":
                    assert dialog(session.detector.confirmation.subject, cols) == dialog(command, cols)

    check()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("before", ["nothing", "resize", "key", "hook"])
@pytest.mark.parametrize(
    ("first", "second"), [("ls", "git push --force"), ("rm -rf ./build", "rm -rf . /build"), ("ls", "ls\nrm x")]
)
def test_another_command_gets_another_id(layout, before, first, second):
    session = started()
    session.show(dialog(first, 60, layout))
    old = answerable(session)
    if before == "resize":
        session.monitor.resize(70, 24, session.now)
    elif before == "key":
        session.press("\x1b[B")
    elif before == "hook":
        request(session, command=first)
    session.show(dialog(second, session.terminal.cols, layout), then=0.2)
    assert old and answerable(session) not in (None, old)


@pytest.mark.parametrize("hooked", [False, True])
def test_a_command_that_is_only_wrapped_anew_keeps_its_id(hooked):
    session, command = started(), COMMANDS[-1]
    if hooked:
        request(session, command=command)
    for cols in (60, 44, 80):
        session.monitor.resize(cols, 24, session.now)
        session.show("", then=0.2)
        session.show(dialog(command, cols), then=5)
    assert len({change.confirmation.id for change in session.changes if change.confirmation}) == 1


def test_a_dialog_that_a_hook_announced_keeps_its_id_only_if_that_command_is_drawn():
    for drawn, kept in (("ls", True), ("git push", False)):
        session = started()
        session.show("")
        request(session, command="ls")
        announced = session.info.confirmation.id
        session.show(dialog(drawn, 60))
        assert (answerable(session) == announced) is kept


def test_a_request_that_was_lost_with_its_server_lends_its_subject_to_no_other_command():
    session = started()
    request(session, command="ls")
    session.show(dialog("ls", 60))
    session = session.restarted()
    session.show(dialog("ls; rm -rf ~", 60))
    assert session.detector.confirmation.subject == "ls; rm -rf ~"


def test_an_edit_that_differs_only_out_of_sight_gets_another_id():
    session, ids = started(), set()
    for text in ("one", "two"):
        request(session, tool="Edit", file_path="/src/a.sh", new_string=text)
        session.show(dialog("the part that shows", 60, "edit"))
        ids.add(answerable(session))
    assert len(ids) == 2


@pytest.mark.parametrize("key", ["", "\x1b[B"])
def test_options_that_change_places_get_another_id(key):
    session = started()
    session.show(dialog("ls", 60))
    old = answerable(session)
    if key:
        session.press(key)
    session.show(dialog("ls", 60).replace("1. Yes", "1. No").replace("2. No", "2. Yes"))
    assert answerable(session) not in (None, old)


@pytest.mark.parametrize(("drawn", "kept"), [("rm -rf ./build", True), ("rm -rf . /build", False), ("rm", False)])
def test_a_dialog_that_a_report_announced_keeps_its_id_only_if_that_command_is_drawn(drawn, kept):
    session = started()
    message = base64.b64encode(b"approve Bash: rm -rf ./build").decode()
    session.print(f"\x1b]7501;state=blocked:kind=permission:msg={message}\x1b\\")
    announced = session.info.confirmation.id
    session.show(dialog(drawn, 60))
    assert (answerable(session) == announced) is kept


@pytest.mark.parametrize(("path", "kept"), [("/src/a.sh", True), ("/src/data.sh", False)])
def test_an_edit_that_a_hook_announced_by_its_whole_path_keeps_its_id(path, kept):
    session = started()
    session.show("")
    request(session, tool="Edit", file_path=path)
    announced = session.info.confirmation.id
    session.show(dialog("the diff", 60, "edit"))
    assert (answerable(session) == announced, session.info.confirmation.subject) == (kept, "a.sh")


def recorded_request(agent):
    """A session that shows the first request in the agent's recordings whose subject is on one row."""
    for path in sorted((RECORDINGS / agent).glob("*.cast.gz"), key=lambda path: path.stat().st_size):
        asking = [span for span in truth_of(path)["intervals"] if "awaiting_confirmation" in span["accept"]]
        recording = read_recording(str(path))
        for span in asking:
            before = [what for at, what in recording.events if at < (span["from"] + span["to"]) / 2]
            session = VirtualSession(agent=agent, cols=recording.cols, rows=recording.rows)
            session.terminal.feed(b"".join(what for what in before if isinstance(what, bytes)))
            session.print("\x1b[m")
            asked, lines = session.detector.confirmation, session.terminal.screen.lines()
            if asked and asked.kind == "permission" and asked.subject and any(asked.subject in row for row in lines):
                return session
    raise AssertionError(f"no recording of {agent} shows such a request")


@pytest.mark.slow
@pytest.mark.parametrize("agent", agent_names())
def test_every_agents_request_gets_another_id_when_one_character_of_its_subject_changes(agent):
    session = recorded_request(agent)
    ids = {answerable(session)}
    for character in "Z ":
        subject = session.detector.confirmation.subject
        for y, row in enumerate(session.terminal.screen.lines(), 1):
            if subject in row:
                session.print(f"\x1b7\x1b[{y};{row.index(subject) + 2}H{character}\x1b8", then=0.0)
        session.wait(0.3)
        ids.add(answerable(session))
    assert len(ids - {None}) == 3
