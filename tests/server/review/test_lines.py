"""A line is followed through edits, although most of a file's lines look alike."""

import itertools
import random
from dataclasses import dataclass

import pytest

from ccmux_server.review.lines import LineMap, split_lines

COMMON = (b"}", b"return None", b"log()", b"else:")


@dataclass(eq=False)
class Line:
    """The test follows a line by its identity, which the code under test cannot see."""

    text: bytes
    indent: int = 0


class Source:
    """Paragraphs, each with a heading of its own, and lines that many others have too."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.has_added = False
        self.paragraphs = [self.paragraph() for _ in range(self.random.randint(1, 12))]

    def own_line(self):
        return Line(b"name_%d" % next(self.numbers))

    def paragraph(self):
        above = [Line(b"@marked")] * self.random.randint(0, 1)
        return [*above, self.own_line(), *map(Line, self.random.choices(COMMON, k=self.random.randint(1, 5)))]

    def edit(self):
        pick, paragraphs = self.random.randrange, self.paragraphs
        kind, one = self.random.choice(("add", "delete", "move", "indent", "append", "change")), pick(len(paragraphs))
        if kind == "add":
            self.has_added = True
            paragraphs.insert(pick(len(paragraphs) + 1), self.paragraph())
        elif kind == "delete" and len(paragraphs) > 1:
            del paragraphs[one]
        elif kind == "move":
            paragraphs.insert(pick(len(paragraphs)), paragraphs.pop(one))
        elif kind == "indent":
            for line in paragraphs[one]:
                line.indent += 2
        elif kind == "append":
            paragraphs[one].append(self.own_line())
        elif kind == "change" and len(paragraphs[one]) > 3:
            paragraphs[one][-1] = self.own_line()

    def lines(self):
        return [line for paragraph in self.paragraphs for line in (*paragraph, None)]

    def split(self):
        ending = self.random.choice((b"\n", b"\r\n"))
        return split_lines(
            b"".join((b" " * line.indent + line.text if line else b"") + ending for line in self.lines())
        )


def test_a_line_is_found_where_it_is_and_is_gone_if_it_is_gone():
    for seed in range(1000):
        source = Source(seed)
        before, old = source.lines(), source.split()
        for _ in range(source.random.randint(1, 6)):
            source.edit()
        after, lines = source.lines(), LineMap(old, source.split())
        for number, line in enumerate(before, 1):
            found, is_there = lines.follow(number)
            assert 1 <= found <= len(after)
            # A new paragraph in a deleted one's place cannot be told from an edit of that paragraph.
            if line and not (source.has_added and line not in after and after[found - 1] not in before):
                expected = after.index(line) + 1 if line in after else None
                assert (found if is_there else None) == expected, f"seed {seed}, line {number}"


@pytest.mark.parametrize(
    ("old", "line", "new", "expected"),
    [
        ("a x b x", 4, "a x b new x", (5, True)),
        ("a x b x c", 2, "a2 x b2 x c2", (2, True)),
        ("a x y b", 3, "new a x changed b", (4, False)),
        ("a x b c d", 2, "a b c d e x", (2, False)),
        ("a x b x", 2, "a above x below b x", (3, True)),
        ("a b x c d x", 3, "a other x lines d x", (3, False)),
        ("a x b", 2, "", (1, False)),
        ("x x x", 2, "new x x x", (3, True)),
    ],
)
def test_edits_beside_a_line(old, line, new, expected):
    assert LineMap(old.encode().split(), new.encode().split()).follow(line) == expected
