"""Words comments as one prompt for the agent whose work they are on."""

from collections.abc import Iterable

from ccmux.base.text import from_wire, one_line, plain_text
from ccmux.wire.review import Comment

_OPENING = "Your work has been reviewed. Address each of the comments below. A line after `>` is quoted from the code."


def prompt_for(comments: Iterable[Comment]) -> str:
    """It begins with ccmux's own words and has no control characters, so nothing in a comment can act as a command."""
    text = "\n\n".join([_OPENING, *map(_paragraph, comments)])
    return from_wire(text).encode(errors="replace").decode()


def _paragraph(comment: Comment) -> str:
    where = f"{one_line(comment.path)}:{comment.line}"
    if comment.side == "old":
        where += " (a line of the version before your work)"
    elif comment.outdated:
        where += " (this line has since changed or gone)"
    code = plain_text(comment.code).replace("\n", " ")
    return "\n".join([where, f"> {code}".rstrip(), plain_text(comment.text).strip()])
