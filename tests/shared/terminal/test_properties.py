"""Random output, cut at random, must give the same terminal however it gets there."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccmux.terminal.crop import Crop
from ccmux.terminal.modes import Modes
from ccmux.terminal.outer import ENTER, OuterTerminal
from ccmux.terminal.row import Cursor
from tests.shared.terminal.probe import ENGINES, fed, feed_pieces, needs_ghostty, seen

TEXT = ["a", "bc", "hello ", "0123456789ab", " ", "日", "本語", "😀", "\r", "\n", "\r\n", "\t", "\b", "x\x1b[3b"]
CONTROL = (
    "H|2;3H|4;8H|9;99H|J|1J|2J|3J|K|1K|2K|r|2;3r|1;3r|2;4r|m|1m|2m|31m|44m|4:3m|7m|38;2;1;2;3m|48:5:200m|58;5;3m|s|u|g|3g"
    "|?7l|?7h|?6h|?6l|4h|4l|20h|20l|?1049h|?1049l|?47h|!p|?25l|?25h|?1h|?2004h|?1000h|?1003h|?1002l|?1006h|?1004h"
    "|>1u|>5u|<u|>4;2m|>4m|5 q|22t|23t|6n|?2026h|?2026l|?2026l"
)
PIECES = [
    *TEXT * 8,
    *("\x1b" + final for final in ["7", "8", "D", "E", "M", "H", "(0", "(B", ")0", "=", ">", "#8", "c"]),
    *(f"\x1b[{count}{final}" for final in "ABCDEFGLMPSTX@dIZ" for count in ("", "2", "9")),
    *("\x1b[" + rest for rest in CONTROL.split("|")),
    *("\x0e", "\x0f", "\x1b]8;;http://a\x1b\\", "\x1b]8;;\x1b\\", "\x1b]2;t\x07", "\x1b]11;#102030\x07"),
    "\x1b[Ge\u0301",
]
NOISE = [bytes([byte]) for byte in b"\x1b\x1b\x1b\x1b[[[]P_\\\x07\x18\n;:?>$ 0123469mHhlnucbJr\xff\xc2\x9b\xe6\x97\xa5"]
NOISE += [b"\x1b[", b"\x1b[?", b"\x1b]", b"\x1b[?2026h", b"\x1b[?2026l", "\r🤖 CLAUDE_STATUS:".encode()]

# Hypothesis's own lists are short, and faults here need several sequences to meet.
randoms = st.randoms(use_true_random=True)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
PAIRS = [("pyte", "pyte")] + [
    pytest.param(*pair, marks=needs_ghostty)
    for pair in [("ghostty", "ghostty"), ("ghostty", "pyte"), ("pyte", "ghostty")]
]


def output(random, count=40, *, portable=False):
    """Terminals differ on a wrap that meets insert mode or a reverse index. Portable output avoids both."""
    data = "".join(random.choices(PIECES, k=count)).encode()
    return data.replace(b"\x1b[4h", b"\r\x1b[4hx\x1b[4l").replace(b"\x1bM", b"\r\x1bM") if portable else data


def small(engine):
    return fed(engine, cols=8, rows=4)


def visible(terminal):
    """The engines differ only in the style of the blank cell that an overwritten wide character leaves."""
    state = seen(terminal)
    for name in ("cells", "main cells"):
        state[name] = [
            (cells, [style for cell, style in zip(cells, styles, strict=True) if cell != " "])
            for cells, styles in state[name]
        ]
    return state


def words(terminal):
    """Ghostty's formatter, which draws its history, drops an empty row that follows a wrapped one."""
    return "".join(terminal.text(history=True).split())


@pytest.mark.parametrize(("source", "target"), PAIRS)
@seeded
@given(randoms)
def test_a_checkpoint_restores_the_terminal_and_its_future(source, target, random):
    # A checkpoint does not say which character was printed last, so none is repeated.
    data = output(random, 60, portable=source != target).replace(b"\x1b[3b", b"")
    cut = random.randrange(len(data) // 2, len(data))
    original, restored = small(source), small(target)
    feed_pieces(original, data[:cut], random.randint(1, 30))
    before = seen(original)
    restored.feed(original.checkpoint())
    assert seen(restored) == seen(original) == before
    assert (words(restored), restored.title, restored.modes) == (words(original), original.title, original.modes)
    assert restored.feed(data[cut:]) == original.feed(data[cut:])
    assert visible(restored) == visible(original)


@pytest.mark.parametrize(("source", "target"), PAIRS)
@seeded
@given(randoms)
def test_a_repaint_then_passthrough_shows_the_session_and_can_be_undone(source, target, random):
    session, user, outer = small(source), small(target), OuterTerminal()

    def show(data):
        outer.wrote(data)
        assert user.feed(data).answers == b""

    user.feed(b"$ ccmux\r\n" + ENTER)
    feed_pieces(session, output(random, portable=source != target), random.randint(1, 30))
    show(session.repaint(history=random.choice([0, 3])))
    assert seen(user) == seen(session)
    for _ in range(4):
        later = session.feed(output(random, 8, portable=source != target))
        show(outer.neutral() + session.repaint() if later.repaint else later.passthrough)
    assert visible(user) == visible(session)

    with user.screen.main_screen():
        place = user.screen.saved_cursor() if user.modes.alternate else user.screen.cursor()
    user.feed(outer.leave())
    assert (user.modes, user.holding) == (Modes(kitty_stacks=user.modes.kitty_stacks), False)
    assert (user.modes.kitty_stacks[0], user.modes.kitty_stacks[1][-1]) == ([0], 0)
    assert user.screen.cursor() == Cursor(place.x, place.y, pending_wrap=place.pending_wrap)
    assert user.feed(b"\x1b]11;?\x07\x1b[9B\x1b[6n").answers.startswith(b"\x1b]11;rgb:0000/0000/0000\x07\x1b[4;")


@needs_ghostty
@seeded
@given(randoms)
def test_the_engines_agree(random):
    data = output(random, 60, portable=True)
    one, other = small("pyte"), small("ghostty")
    assert one.feed(data) == other.feed(data)
    assert (visible(one), one.text(history=True)) == (visible(other), other.text(history=True))


@pytest.mark.parametrize("engine", ENGINES)
@seeded
@given(randoms)
def test_random_bytes_give_the_same_however_they_are_cut(engine, random):
    data = b"".join(random.choices(NOISE, k=200)) + random.randbytes(50) + b"\x18\x1b[?2026l"
    whole, cut = small(engine), small(engine)
    result = feed_pieces(whole, data, len(data))
    assert feed_pieces(cut, data, random.randint(1, 5)) == result
    assert (seen(cut), whole.parse_errors) == (seen(whole), 0)
    again = small(engine).feed(result.passthrough.decode().encode())
    assert (again.answers, again.repaint) == (b"", False)


@pytest.mark.parametrize("engine", ENGINES)
@seeded
@given(randoms)
def test_resizes_at_any_moment_leave_a_screen_that_can_be_painted(engine, random):
    session = small(engine)
    for _ in range(4):
        session.feed(output(random, 15))
        session.resize(random.randint(1, 12), random.randint(1, 6))
    user = fed(engine, cols=session.cols, rows=session.rows)
    user.feed(session.repaint(history=5))
    assert seen(user) == seen(session)
    assert session.parse_errors == 0


@pytest.mark.parametrize("engine", ENGINES)
@seeded
@given(randoms)
def test_a_larger_client_sees_the_whole_screen_through_every_change(engine, random):
    session, user = small(engine), fed(engine, cols=11, rows=6)
    crop = Crop(session.screen, 11, 6)
    for _ in range(6):
        session.feed(output(random, 8))
        user.feed(crop.paint(session.modes))
        assert user.styled() == [*session.styled(), "", ""]
        assert user.screen.position() == session.screen.position()
        assert (user.modes.alternate, user.modes.kitty_flags) == (session.modes.alternate, session.modes.kitty_flags)


@needs_ghostty
@seeded
@given(randoms)
def test_enlarging_the_style_tables_changes_nothing_now_or_later(random):
    enlarged, untouched = small("ghostty"), small("ghostty")
    for _ in range(12):
        data = output(random, 6)
        assert enlarged.feed(data) == untouched.feed(data)
        enlarged.screen._enlarge_style_tables()
    assert enlarged.checkpoint() == untouched.checkpoint()
    size = random.randint(3, 12), random.randint(2, 6)
    enlarged.resize(*size)
    untouched.resize(*size)
    assert seen(enlarged) == seen(untouched)
    assert enlarged.styled(history=True) == untouched.styled(history=True)


@needs_ghostty
def test_style_tables_are_enlarged_only_for_a_flood_that_does_not_scroll(monkeypatch):
    terminal, calls = fed("ghostty", cols=120, rows=36), []
    monkeypatch.setattr(terminal.screen, "_enlarge_style_tables", lambda: calls.append(None))
    feed_pieces(terminal, (b"x" * 118 + b"\r\n") * 5000, 1 << 16)
    assert not calls
    feed_pieces(terminal, (b"\x1b[H" + b"x" * 117) * 15000, 1 << 16)
    assert len(calls) == 1
    feed_pieces(terminal, b"\r\n" * 200 + (b"\x1b[H" + b"x" * 117) * 15000, 500)
    assert len(calls) == 1


@needs_ghostty
@pytest.mark.parametrize("cols", [40, 120])
def test_enlarged_style_tables_cost_no_history(cols):
    terminal = fed("ghostty", cols=cols, rows=24)
    for _ in range(60):
        terminal.feed(b"x\r\n" * 200)
        terminal.screen._enlarge_style_tables()
    assert len(terminal.screen.styled_history()) == 10_000
