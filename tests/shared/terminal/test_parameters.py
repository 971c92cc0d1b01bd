"""A sequence with extra or empty parameters does what the plain one does."""

import pytest

from tests.shared.terminal.probe import fed, seen

START = "\x1b[4m" + "\r\n".join(["abcdefghijkl"] * 6) + "\x1b[2;2H\x1b7\x1b[3;5Hx"
ONE_NUMBER = [*"@ABCDEFGIJKLMPSTXZ`abdegjkn", " q"]
SAME = {
    **{f"2{extra}{final}": f"2{final}" for final in ONE_NUMBER for extra in (";", ";9", ";;3;4;5")},
    **{f"{empty}{final}": final for final in [*ONE_NUMBER, *"Hfrsuc", "!p"] for empty in (";", ";;7")},
    **{f"2;4;9{final}": f"2;4{final}" for final in "Hfr"},
    **{f"2;{final}": f"2;{last}{final}" for final, last in (("H", 1), ("f", 1), ("r", 6))},
    ";3H": "1;3H",
    "6;1n": "6n",
    "?;25;l": "?25l",
    ";4;h": "4h",
    "?;u": "?u",
    ">1;2u": ">1u",
    "1;m": "0m",
    ";1m": "0;1m",
    "1;;3m": "0;3m",
    "38;5;m": "38;5;0m",
    "38;2;;9;m": "38;2;0;9;0m",
    "38:2::1:2:3:4m": "38;2;1;2;3m",
    "38:5:9:1m": "38;5;9m",
    "4:3:1m": "4:3m",
    "4:m": "24m",
    "1;" * 40 + "3m": "1;3m",
    "1;" * 22 + "38;2;1;2;3m": "1;38;2;1;2;3m",
}


def test_the_cursor_moves_despite_extra_and_empty_parameters(engine):
    assert fed(engine, "abcdefghijkl\x1b[10;DX\x1b[3;9CY", cols=20).text() == "abXdefYhijkl"


def test_extra_and_empty_parameters_are_ignored_in_every_sequence(engine):
    def effect(sequence):
        terminal = fed(engine, cols=20, rows=6)
        result = terminal.feed(f"{START}\x1b[{sequence}Y\x1b8Z\n\n\n\n".encode())
        passed_on = fed(engine, result.passthrough.decode(), cols=20, rows=6)
        return seen(terminal), result.answers, passed_on.styled()

    assert [odd for odd, plain in SAME.items() if effect(odd) != effect(plain)] == []


@pytest.mark.parametrize("query", ["?;u", "6;n", "?4;m"])
def test_a_query_with_an_empty_parameter_is_answered_within_a_frame(engine, query):
    assert fed(engine).feed(f"\x1b[?2026h\x1b[{query}".encode()).answers
