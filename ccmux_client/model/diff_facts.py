"""Says what happened to a file of a diff, apart from its lines: that it is new, renamed, binary or a link."""

import re
from typing import Literal, NamedTuple

from ccmux.wire.worktrees import FileDiff
from ccmux_client.model.diff_text import safe_name

Status = Literal["new", "deleted", "renamed", "changed", "unchanged"]

_MODE = re.compile(r"^(new file|deleted file|old|new|index) (?:mode|\S+) (\d{6})$", re.MULTILINE)
_LINK, _SUBMODULE, _EXECUTABLE = "120000", "160000", "100755"
_TYPES = {_LINK: "link", _SUBMODULE: "submodule"}
_MAX_COMPARED_CHARACTERS = 1 << 20


class FileFacts(NamedTuple):
    """`remarks` are short phrases that are safe to show, such as `renamed from a.py`. A plain edit has none."""

    status: Status
    remarks: tuple[str, ...] = ()
    has_text: bool = True
    """Whether it is an ordinary file with lines."""
    is_crlf: bool = False
    """Whether every line of its patch ends in CRLF."""


UNCHANGED = FileFacts("unchanged", ("no changes here, only comments",))


def facts_of(file: FileDiff, patch: str) -> FileFacts:
    if not patch:
        why = "a nested repository" if file.path.endswith("/") else "too large to show"
        return FileFacts("changed", (why,), has_text=False)
    header, _, hunks = patch.partition("\n@@ ")
    second_header = hunks.partition("\ndiff --git ")[2].partition("\n@@ ")[0]
    modes = dict(_MODE.findall(f"{header}\n{second_header}"))
    old = modes.get("deleted file") or modes.get("old") or modes.get("index")
    new = modes.get("new file") or modes.get("new") or modes.get("index")
    old_type, new_type = (_TYPES.get(mode or "", "file") for mode in (old, new))
    status: Status = "renamed" if file.old_path else "changed"
    remarks = [f"renamed from {safe_name(file.old_path)}"] if file.old_path else []
    if bool(old) != bool(new):
        status, kind = ("new", new_type) if new else ("deleted", old_type)
        remarks.append(f"{status} {'empty ' * (file.added == file.removed == 0)}{kind}")
        remarks += ["executable"] * (new == _EXECUTABLE)
    elif old_type != new_type:
        remarks.append(f"was a {old_type}, is now a {new_type}")
    elif old != new:
        remarks.append("now executable" if new == _EXECUTABLE else "no longer executable")
    elif new_type != "file":
        remarks.append(new_type)
    remarks += ["binary"] * (file.added is None)
    is_file = old_type == new_type == "file" and file.added is not None
    lines = hunks.count("\n") - 1 - hunks.count("\n@@ ") - 2 * hunks.count("\n\\")
    is_crlf = is_file and "\r" in hunks and lines > 0 and _count_crlf(hunks) == lines
    remarks += ["CRLF"] * is_crlf + (_remarks_on_endings(file, hunks) if is_file else [])
    return FileFacts(status, tuple(remarks), is_file and bool(hunks or status in ("renamed", "changed")), is_crlf)


def _count_crlf(hunks: str) -> int:
    """Git takes the carriage return off a hunk's heading. One that no line feed follows in the file is no ending."""
    return -1 if "\r\n\\" in hunks else hunks.count("\r\n")


def _remarks_on_endings(file: FileDiff, hunks: str) -> list[str]:
    before_last, _, last = hunks[:-1].rpartition("\n")
    lacks_newline = last.startswith("\\") and not before_last.rpartition("\n")[2].startswith("-")
    remarks = ["no final newline"] * lacks_newline
    if file.added and file.added == file.removed and "\r" in hunks and len(hunks) <= _MAX_COMPARED_CHARACTERS:
        lines = hunks.split("\n")[1:]
        old, new = ([line[1:].removesuffix("\r") for line in lines if line[:1] in (" ", sign)] for sign in "-+")
        remarks += ["only line endings changed"] * (old == new)
    return remarks
