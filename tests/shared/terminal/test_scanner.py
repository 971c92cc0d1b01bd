"""Queries, passthrough, status and frames."""

import pytest

from ccmux import __version__
from ccmux.terminal.colours import Colours
from tests.shared.terminal.probe import fed, feed_pieces

ANSWERS = {
    "\x1b[c\x1b[0c": "\x1b[?62;22;52c" * 2,
    "\x1b[>c": "\x1b[>1;10;0c",
    "\x1b[5n": "\x1b[0n",
    "ab\x1b[6n\r\nc\x1b[6n\x1b[?6n": "\x1b[1;3R\x1b[2;2R\x1b[?2;2;1R",
    "\x1b[2;4r\x1b[?6h\x1b[6n": "\x1b[1;1R",
    "\x1b[>0q": f"\x1bP>|ccmux {__version__}\x1b\\",
    "\x1b[?2026$p\x1b[?2031$p\x1b[?2004h\x1b[?2004$p\x1b[4$p": "\x1b[?2026;2$y\x1b[?2031;0$y\x1b[?2004;1$y\x1b[4;2$y",
    "\x1b[?u\x1b[>1u\x1b[=4;2u\x1b[?u\x1b[?1049h\x1b[?u\x1b[?1049l\x1b[<u\x1b[?u": "\x1b[?0u\x1b[?5u\x1b[?0u\x1b[?0u",
    "\x1b[>4;2m\x1b[?4m": "\x1b[>4;2m",
    "\x1b[18t": "\x1b[8;4;10t",
    "\x1b]11;?\x07": "\x1b]11;rgb:0000/0000/0000\x07",
    "\x1b]10;?;?\x1b\\": "\x1b]10;rgb:e5e5/e5e5/e5e5\x1b\\\x1b]11;rgb:0000/0000/0000\x1b\\",
    "\x1b]12;#ff8000\x07\x1b]12;?\x07": "\x1b]12;rgb:ffff/8080/0000\x07",
    "\x1b]4;1;?;110;?\x07": "\x1b]4;1;rgb:cdcd/0000/0000\x07\x1b]4;110;rgb:8787/afaf/d7d7\x07",
    "\x1b[?996n": "\x1b[?997;1n",
    "\x1b]7501;?\x1b\\": "\x1b]7501;?\x1b\\",
}
DROPPED = [
    *("\x1b]52;c;?\x07", "\x1b[14t", "\x1b[21t", "\x1b[8;50;50t", "\x1b[=c", "\x1bP$qm\x1b\\", "\x05", "\x1bZ"),
    *("\x1b]99;p=?;\x1b\\", "\x1b]9;5\x07", "\x1b_Ga=q\x1b\\", "\x1bPq#0~\x1b\\", "\x1b]1337;File=:AA\x07", "\x9b"),
    *("\x1b[?2031h", "\x1b[?2048h", "\x1b[?3h", "\x1b[?1049l", "\x1b]0;title\x07", "\x1b]7501;state=idle\x07"),
    *("\x1b]104\x07", "\x1b]111\x07", "\x1b[5i"),
]
PASSED = [
    *("\x1b[38;2;1;2;3m日e\u0301\x1b[4:3m", "\x1b]8;id=1;http://a\x1b\\a\x1b]8;;\x1b\\", "\x1b[5 q", "\x1b[>4;2m"),
    *("\x1b[?1003h\x1b[?1006h\x1b[?1004h\x1b[?2004h\x1b[?1h\x1b=", "\x1b[?2026ha\x1b[?2026l"),
]
EFFECTS = ["\x07", "\x1b]52;c;aGk=\x07", "\x1b]9;done\x07", "\x1b]777;notify;a;b\x1b\\", "\x1b]9;4;1;50\x07"]


@pytest.fixture(params=[1, 1000], ids=["bytewise", "whole"])
def feed(request, engine):
    return lambda text: feed_pieces(fed(engine), text.encode(), request.param)


@pytest.mark.parametrize("query", ANSWERS, ids=repr)
def test_a_query_is_answered_once_and_not_passed_on(feed, query):
    output = feed(query)
    assert output.answers.decode() == ANSWERS[query]
    assert fed("pyte").feed(output.passthrough).answers == b""


@pytest.mark.parametrize("query", [query for query in ANSWERS if "2026" not in query], ids=repr)
def test_a_query_in_an_open_frame_is_answered_at_once_and_not_again(feed, query):
    assert feed(f"\x1b[?2026h{query}").answers.decode() == ANSWERS[query]
    assert feed(f"\x1b[?2026h{query}\x1b[?2026l\x1b[5n").answers.decode() == ANSWERS[query] + "\x1b[0n"


@pytest.mark.parametrize("sequence", DROPPED, ids=repr)
def test_what_is_not_supported_is_neither_answered_nor_passed_on(feed, sequence):
    output = feed(f"a{sequence}b")
    assert (output.passthrough, output.answers) == (b"ab", b"")


@pytest.mark.parametrize("sequence", PASSED + EFFECTS, ids=repr)
def test_what_a_terminal_shows_passes_unchanged(feed, sequence):
    output = feed(sequence)
    assert (output.passthrough.decode(), output.effects.decode()) == (sequence, sequence * (sequence in EFFECTS))


@pytest.mark.parametrize("sequence", ["\x1b[3J", "\x1bc"], ids=repr)
def test_what_would_erase_the_users_scrollback_asks_for_a_repaint(feed, sequence):
    output = feed(sequence)
    assert (output.passthrough, output.repaint) == (b"", True)


def test_the_users_kitty_stack_is_never_pushed_or_popped(feed):
    assert feed("\x1b[>1u\x1b[>5u\x1b[<u\x1b[<9u").passthrough == b"\x1b[=1;1u\x1b[=5;1u\x1b[=1;1u\x1b[=0;1u"


def test_the_alternate_screen_has_one_spelling(feed):
    assert feed("\x1b[?47h\x1b[?1049h\x1b[?25;1047l").passthrough == b"\x1b[?1049h\x1b[?25l\x1b[?1049l"


def test_programs_get_the_users_colours_unless_they_are_not_colours():
    terminal = fed("pyte")
    terminal.colours = Colours(background="rgb:ff/ff/f0", foreground="rm -rf\r")
    assert terminal.feed(b"\x1b]10;?;?\x07\x1b[?996n").answers == (
        b"\x1b]10;rgb:e5e5/e5e5/e5e5\x07\x1b]11;rgb:ffff/ffff/f0f0\x07\x1b[?997;2n"
    )


def test_titles_are_kept_saved_and_restored():
    terminal = fed("pyte", "\x1b]2;one\u202e\x07\x1b[22;0t\x1b]0;✳ two\x1b\\")
    assert terminal.frame().title == "✳ two"
    terminal.feed(b"\x1b[23;0t")
    assert terminal.title == "one"


def test_status_reports_are_handed_over(feed):
    assert list(feed("\x1b]7501;?\x07\x1b]7501;state=working\x1b\\").reports) == ["state=working"]


def test_only_a_status_line_at_column_0_counts(feed):
    output = feed(
        "🤖 CLAUDE_STATUS: idle | a\r\n 🤖 CLAUDE_STATUS: quoted\r\n🤖 other\r\n"
        "\x1b[32m🤖 CLAUDE_STATUS: active\x1b[m |\x1b[Cb\r\n🤖 CLAUDE_STATUS: unfinished"
    )
    assert list(output.status_lines) == ["idle | a", "active | b"]


def test_a_frame_that_spans_reads_is_shown_whole(engine):
    terminal = fed(engine, "old")
    first = terminal.feed(b"!\x1b[?2026h\r\x1b[K\x1b[6nne")
    assert (first.passthrough, first.frame_ended, terminal.holding, terminal.text()) == (b"!", False, True, "old!")
    second = terminal.feed(b"w\x1b[?2026l\x1b[?2026h\rhalf")
    assert second.passthrough == b"\x1b[?2026h\r\x1b[Knew\x1b[?2026l"
    assert (second.frame_ended, terminal.holding, terminal.text()) == (True, True, "new")


def test_a_report_in_or_after_a_held_frame_arrives_wherever_the_reads_end(engine):
    data = b"a\x1b]7501;state=idle\x1b\\\x1b[?2026l\x1b]7501;state=working\x1b\\"
    for cut in range(len(data)):
        terminal = fed(engine, "\x1b[?2026h")
        reports = [*terminal.feed(data[:cut]).reports, *terminal.feed(data[cut:]).reports]
        assert reports == ["state=idle", "state=working"], cut


def test_a_frame_that_never_ends_can_be_released(engine):
    terminal = fed(engine, "\x1b[?2026ha")
    assert terminal.release().passthrough == b"\x1b[?2026ha\x1b[?2026l"
    assert (terminal.holding, terminal.feed(b"b").passthrough, terminal.text()) == (False, b"b", "ab")


def test_slices_shrink_while_output_is_costly(engine):
    terminal = fed(engine, "plain words " * 100, cols=120)
    usual = terminal.slice_bytes
    terminal.feed(b"\x1b[6n" * 300)
    assert terminal.slice_bytes < usual
