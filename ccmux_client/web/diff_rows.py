"""A file of a review as the JSON that the page draws. The rows, their colours and their folds come from `model/`."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from ccmux_client.model.diff_rows import DiffFile
from ccmux_client.model.diff_text import Piece

Json = dict[str, Any]

_COLOURING_S = 2.0
_LINES_OPENED_AT_ONCE = 50


def open_folds(file: DiffFile, first_lines: Iterable[int], whole_text: str) -> None:
    """Opens the folds that begin at these lines, one after the other, as the user has."""
    for line in first_lines:
        if len(file) and file[index := file.index_of(line)].kind == "fold":
            file.open_fold(index, whole_text, _LINES_OPENED_AT_ONCE)


def file_view(file: DiffFile) -> Json:
    """Rows for which no time is left have no syntax colours."""
    rows: list[Json] = []
    deadline = time.monotonic() + _COLOURING_S
    for index, row in enumerate(file):
        pieces, _ = file.pieces(index, deadline)
        if row.kind == "note":
            rows[-1]["ending"] = "no newline"
        elif row.kind == "fold":
            heading = "".join(piece.text for piece in pieces)
            rows.append({"kind": "fold", "first": row.new, "count": row.hidden, "heading": heading})
        else:
            rows.append({"kind": row.kind, "old": row.old, "new": row.new, "spans": list(map(_span, pieces))})
    return {"facts": file.facts.remarks, "rows": rows}


def _span(piece: Piece) -> tuple[str, str]:
    """Its text and its classes, which `review.css` has."""
    return piece.text, " ".join([f"t-{piece.token}"] * bool(piece.token) + ["changed"] * piece.is_changed)


def matches(files: Iterable[DiffFile], text: str) -> Iterator[Json]:
    """The paths and the lines that have this text. A match in a path has no `line`."""
    for file in files:
        if text in file.path or text in file.path.lower():
            yield {"path": file.path}
        index = None
        while (index := file.find(text, index, 1)) is not None:
            row = file[index]
            yield {"path": file.path, "side": "new" if row.new else "old", "line": row.new or row.old}
