"""Real programs look the same through `ccmux attach` as without it, with tmux as the user's terminal."""

import re

import pytest

from tests.support import needs
from tests.support.tmux import SideBySide

CODE = "".join(f"def größe_{n}(x):  # 日本語 {n}\n\treturn 'text' * {n}\n" for n in range(60))


@pytest.fixture
def compare(mux):
    (mux.folder / "code.py").write_text(CODE)
    place = {}, mux.folder
    return lambda name, *words, **options: SideBySide(mux, [needs.program(name), *words], place, place, **options)


def test_vim(compare):
    both = compare(
        "vim",
        "-n",
        "-i",
        "NONE",
        "-u",
        "NONE",
        "-N",
        "-c",
        "syntax on | set number ls=2 mouse=a ttym=sgr bg=dark",
        "code.py",
    )
    both.same("größe_1")
    both.keys("40G", "V", "j")
    both.same_throughout("größe_20")


def test_less(compare):
    both = compare("less", "code.py")
    both.same("größe_1")
    both.keys("/größe_30", "Enter")
    both.same_throughout("größe_30")


def test_bash(compare):
    both = compare("bash", "--norc")
    both.same(r"^\$")
    both.keys(r"seq 50; printf '\e[1;38;2;9;99;199mblue\e[m \e[4;42m日本\e[m\n'", "Enter")
    both.same("^blue 日本")
    both.keys("echo unfinished", "Left", "Left")
    both.same_throughout("unfinished")


def test_top(compare, mux):
    pid = mux.info(mux.new("sleep", "1000", name="watched")).pid
    summary = re.compile("top - |Tasks:|Cpu|iB ")  # the clock and the totals differ from one moment to the next
    both = compare("top", "-d", "1000", "-p", pid, blur=lambda row: found[0] if (found := summary.search(row)) else row)
    both.same_throughout("PID USER")
