import gc
import tracemalloc
import weakref

import pytest

from ccmux.base.limits import MIB
from ccmux.errors import CcmuxError
from ccmux.terminal.terminal import Terminal
from tests.shared.terminal.probe import fed, feed_pieces


@pytest.mark.parametrize("size", [(0, 24), (80, -1), (1001, 24), (80, 1001)])
def test_a_bad_size_is_refused_and_nothing_is_lost(engine, size):
    with pytest.raises(CcmuxError, match="1000x1000"):
        Terminal(*size, engine=engine)
    terminal = fed(engine, "a")
    with pytest.raises(CcmuxError, match="1000x1000"):
        terminal.resize(*size)
    assert (terminal.cols, terminal.rows, terminal.text()) == (10, 4, "a")


@pytest.mark.parametrize("piece", [4096, 4 * MIB])
@pytest.mark.parametrize(
    ("start", "end"), [(b"]52;c;", b"\x07"), (b"]0;", b"\x1b\\"), (b"P", b"\x1b\\"), (b"_", b"\x1b\\"), (b"[", b"m")]
)
def test_a_sequence_over_a_mebibyte_is_dropped(engine, start, end, piece):
    terminal = fed(engine)
    output = feed_pieces(terminal, b"a\x1b" + start + b"1" * MIB + end + b"b", piece)
    assert (output.passthrough, terminal.text(), terminal.title) == (b"ab", "ab", "")


def test_a_clipboard_write_under_the_limit_arrives_whole():
    write = b"\x1b]52;c;" + b"A" * (MIB - 100) + b"\x07"
    assert feed_pieces(fed("pyte"), write, 4096).passthrough == write


@pytest.mark.parametrize("start", [b"\x1b]0;", b"\x1bP", b"\x1b[", b"\x1b ", b"\x1b[?2026h\x1b]0;"])
def test_an_endless_sequence_takes_bounded_memory(start):
    terminal, piece = fed("pyte"), b" " * 65536
    tracemalloc.start()
    try:
        terminal.feed(start)
        for _ in range(96):
            terminal.feed(piece)
        assert tracemalloc.get_traced_memory()[1] < 2 * MIB
    finally:
        tracemalloc.stop()


def test_an_endless_frame_is_released(engine):
    terminal = fed(engine, "\x1b[?2026h", cols=1000)
    output = feed_pieces(terminal, b"a" * (MIB + 1), 65536)
    assert (terminal.holding, output.frame_ended, output.passthrough.count(b"a")) == (False, True, MIB + 1)


@pytest.mark.parametrize("final", "bSTLM@PXABCDIZ")
def test_a_count_in_the_millions_costs_a_screenful(engine, final):
    terminal = fed(engine)
    output = terminal.feed(f"a\x1b[2000000000{final}".encode())
    assert len(output.passthrough) <= 1 + 10 * 4
    assert len(terminal.styled(history=True)) <= 2 * 4
    assert terminal.parse_errors == 0


def test_many_repeats_cannot_multiply_a_read_without_bound(engine):
    data = b"a\x1b[99999b" * 200
    assert len(fed(engine, cols=200, rows=100).feed(data).passthrough) < 200 * 100 + 40 * len(data)


def test_endless_marks_pushes_and_titles_take_bounded_memory(engine):
    terminal = fed(engine, "a" + "\u0301" * 5000 + "\x1b[>1u\x1b]0;t\x07\x1b[22t" * 1000)
    assert len(terminal.checkpoint()) < 1000


def test_invalid_utf8_becomes_replacement_characters(engine):
    terminal = fed(engine)
    assert feed_pieces(terminal, b"a\xff\xe6\x97b\x9b", 1).passthrough.decode() == terminal.text() == "a��b�"


def test_a_fault_in_the_engine_is_counted_and_the_terminal_carries_on(engine, monkeypatch):
    terminal = fed(engine)
    with monkeypatch.context() as patch:
        patch.setattr(terminal.screen, "feed", lambda data: 1 / 0)
        assert terminal.feed(b"a").passthrough == b"a"
    terminal.feed(b"b")
    assert (terminal.parse_errors, terminal.text()) == (1, "b")


def test_a_dropped_terminal_frees_its_history_without_the_collector(engine):
    gc.disable()
    try:
        screen = weakref.ref(fed(engine, "a\x1b7\x1bc").screen)
        assert screen() is None
    finally:
        gc.enable()
