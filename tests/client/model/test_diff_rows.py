"""The rows of a review, from what git really prints."""

import os
import random
import subprocess
from itertools import chain, pairwise

import pytest
from msgspec.structs import replace

from ccmux.base.text import to_wire
from ccmux.wire.review import Comment, Review
from ccmux.wire.worktrees import FileDiff
from ccmux_client.model.diff_rows import ABOVE_ROWS, DiffFile, diff_files
from ccmux_client.model.diff_text import MAX_LINE_CHARACTERS, safe_name
from ccmux_server.git.changes import _file_diffs, _section_starts

NUMBERED = "".join(f"line {number}\n" for number in range(1, 101))
ODD_NAME = 'x b/é "q\x1b z'


def _edited(seed):
    chance, lines = random.Random(seed), NUMBERED.splitlines(keepends=True)
    for _ in range(chance.randint(1, 5)):
        at = chance.choice([0, len(lines), chance.randrange(len(lines))])
        lines[at : at + chance.randint(0, 3)] = chance.choices(
            ["@@ -1 +1 @@\n", "-- a\f\n", "++ b\n", "\n"], k=seed % 3
        )
    return "".join(lines).removesuffix("\n" * (seed % 4 == 0))


FILES = {
    **{f"random{seed}": (NUMBERED, _edited(seed)) for seed in range(24)},
    "two.txt": (NUMBERED, NUMBERED.replace("line 20\n", "").replace("line 60\n", "line sixty\nmore\n")),
    "a.py": (
        'def f(a):\n    """One\n    two."""\n    return a + 1\n',
        'def f(a):\n    """One\n    two."""\n    # why\n    return b + 1\n',
    ),
    ODD_NAME: (None, "\x1b[2J\u202eevil\x0c\tx\ry\udce9\n"),
    "long": ("a " * 50_000 + "\n", "b " + "a " * 50_000 + "\n"),
    "crlf": ("a\r\nb\r\n", "a\r\nc\r\n"),
    "endings": ("a\nb\n", "a\r\nb\r\n"),
    "unended": ("a\n", "a"),
    "gone": ("bye\n", None),
    "empty": (None, ""),
    "binary": ("\0a", "\0b"),
    "before": ("moved\n" * 9, None),
    "after": (None, "moved\n" * 9),
    "mode": ("x\n", "x\n"),
    "link": ("was text\n", None),
}


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")

    def git(*words):
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(["git", *words], cwd=folder, env=env, check=True, capture_output=True).stdout

    git("init")
    trees = []
    for side in (0, 1):
        for name, texts in FILES.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            if texts[side] is not None:
                (folder / name).write_bytes(os.fsencode(texts[side]))
        if side:
            (folder / "mode").chmod(0o755)
            (folder / "link").symlink_to("a.py")
        git("add", "-A")
        git("update-index", "--add", "--cacheinfo", f"160000,{str(side + 1) * 40},module")
        trees.append(git("write-tree").decode().strip())
    listing = git("diff-tree", "-r", "-M", "--raw", "--numstat", "-z", *trees).decode().split("\0")[:-1]
    patch = git("diff-tree", "-r", "-M", "--patch", *trees)
    starts = chain.from_iterable(_section_starts([patch]))
    files = _file_diffs(listing, (end - start for start, end in pairwise(starts)))
    return Review(base="", files=tuple(files), patch=to_wire(os.fsdecode(patch)))


@pytest.fixture
def files(patches):
    return {file.path: file for file in diff_files(patches)}


def _folds(file):
    return [index for index, row in enumerate(file) if row.kind == "fold"]


def _shown(file):
    return ["".join(piece.text for piece in file.pieces(index)[0]) for index in range(len(file))]


@pytest.mark.parametrize("most", [None, 7])
def test_opening_every_fold_gives_both_versions_with_their_numbers(files, most):
    for name in (name for name in files if name.startswith("random")):
        file, (old, new) = files[name], FILES[name]
        while folds := _folds(file):
            for row in (row for row in file if row.kind in ("context", "added")):
                assert new.split("\n")[row.new - 1] == row.text
                assert file[file.index_of(row.new)] == row
            file.open_fold(folds[len(folds) // 2], new, most)
        for side, text in (("old", old), ("new", new)):
            found = [(getattr(row, side), row.text) for row in file if getattr(row, side)]
            assert found == list(enumerate(text.removesuffix("\n").split("\n"), 1)), name


def test_folds_count_their_lines_and_changes_can_be_found(files):
    file = files["two.txt"]
    assert [(file[at].new, file[at].hidden) for at in _folds(file)] == [(1, 16), (23, 33), (64, None)]
    first = file.next_change(-1, 1)
    second = file.next_change(first, 1)
    assert (file[first].old, file[second].old, file.next_change(second, 1)) == (20, 60, None)
    assert file.next_change(second, -1) == first
    assert file[file.find("sixty", None, 1)].new == 59
    assert file.find("Sixty", None, 1) is file.find("sixty", second, -1) is None


def test_each_kind_of_file_is_described(files):
    remarks = {name: ", ".join(file.facts.remarks) for name, file in files.items() if not name.startswith("random")}
    assert remarks == {
        **dict.fromkeys(["two.txt", "a.py", "long"], ""),
        ODD_NAME: "new file",
        "crlf": "CRLF",
        "endings": "only line endings changed",
        "unended": "no final newline",
        "gone": "deleted file",
        "empty": "new empty file",
        "binary": "binary",
        "after": "renamed from before",
        "mode": "now executable",
        "link": "was a file, is now a link",
        "module": "submodule",
    }
    assert [(row.old, row.new, row.text) for row in files["link"]][:2] == [(1, None, "was text"), (None, 1, "a.py")]
    assert len(files["binary"]) == len(files["empty"]) == 0


def test_syntax_and_changed_words_are_marked(files):
    file = files["a.py"]
    assert file.pieces(0, deadline=0) == ([("def f(a):", "", False)], False)
    pieces = [file.pieces(index)[0] for index in range(len(file))]
    assert pieces[0][0] == ("def", "keyword", False)
    assert pieces[2] == [('    two."""', "string", False)]
    assert [[piece.text for piece in row if piece.is_changed] for row in pieces[3:]] == [["a"], [], ["b"]]


def test_nothing_in_a_line_is_acted_on_or_hidden_without_a_word(files):
    assert _shown(files[ODD_NAME]) == ["<ESC>[2J<U+202E>evil<U+000C>\tx<CR>y<0xE9>"]
    assert safe_name(ODD_NAME + "\n\t") == 'x b/é "q<ESC> z<LF><U+0009>'
    assert _shown(files["crlf"]) == ["a", "b", "c"]
    assert _shown(files["endings"]) == ["a", "b", "a<CR>", "b<CR>"]
    assert _shown(files["long"])[0][MAX_LINE_CHARACTERS:].startswith("… 90,000 more characters")


def test_every_comment_has_a_place(patches):
    places = [("two.txt", 59, "new"), ("two.txt", 20, "old"), ("two.txt", 40, "new"), ("a.py", 900, "new")]
    places += [("binary", 1, "new"), ("before", 2, "old"), ("untouched", 5, "new"), ("gone", 1, "new")]
    comments = tuple(Comment(id=str(n), path=p, line=line, side=s, text="") for n, (p, line, s) in enumerate(places))

    def rows(review):
        placed = [(file, *place) for file in diff_files(review) for place in file.place(comments).items()]
        found = {one.id: None if at == ABOVE_ROWS else file[at][:2] for file, at, some in placed for one in some}
        return [found[one.id] for one in comments]

    review = replace(patches, comments=comments)
    assert rows(review) == [
        ("added", "line sixty"),
        ("removed", "line 20"),
        ("fold", "line 56"),
        ("added", "    return b + 1"),
        None,
        ("fold", ""),
        ("fold", ""),
        ("removed", "bye"),
    ]
    # Since a review, a removed line's number is not the base's, so it can neither take nor show a comment on the base.
    since = replace(review, since_review=True)
    assert rows(since)[1] is None
    gone = [next(file for file in diff_files(one) if file.path == "gone") for one in (review, since)]
    assert [file.line_to_comment_on(0) for file in gone] == [("old", 1), None]


@pytest.mark.parametrize(
    ("name", "lines", "tokens"),
    [
        ("a.py", ["if so.", '"""', "", "import a"], ["string", "string", None, "keyword"]),
        ("a.py", ['if so."""', "import a"], ["string", "keyword"]),
        ("a.py", ["def f():", '    """', "if so"], ["keyword", "", "string"]),
        ("a.py", ['a = f"""', "if so"], ["", "string"]),
        ("a.c", ["if so", " */", "return 1;"], ["comment", "comment", "keyword"]),
    ],
)
def test_a_hunk_that_begins_inside_a_string_or_a_comment_has_the_right_colours(name, lines, tokens):
    patch = "diff\n@@ -8,0 +9,4 @@\n" + "".join(f"+{line}\n" for line in lines)
    file = DiffFile(FileDiff(name, len(lines), 0), patch)
    rows = [file.pieces(index)[0] for index in range(1, len(file))]
    assert [row[0].token if row else None for row in rows] == tokens
