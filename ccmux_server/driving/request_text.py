"""Writes out a tool call for a person to read: the whole command, diff, plan or question, and every other argument."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, cast

from msgspec.structs import replace

from ccmux.base import limits
from ccmux.detect.requests import FoundRequest
from ccmux.detect.tool_calls import Parts, ToolCall, letters_of
from ccmux.wire.driving import WholeRequest
from ccmux.wire.framing import LongText
from ccmux_server.driving import request_diffs

_LINES_IN_A_PART = 2000
_EVERYWHERE = ("replace_all", "replaceAll", "allow_multiple")


def written_out(shown: WholeRequest, found: FoundRequest) -> WholeRequest:
    """`shown`, with the call in place of what the screen has. It reads the disk, so call it in a thread.

    The text is a `LongText`, which is only good for a reply.
    """
    if found.call:
        request, lines = _with_call(shown, found.call)
        return replace(request, text=cast(str, LongText(map(str.encode, _in_parts(lines)))))
    blank = replace(shown, complete=True, doubt="", text="", question="", options=(), notice="")
    alike = (_with_call(blank, call) for call in found.alike if call.arguments is not None)
    return replace(shown, alike=tuple(replace(request, text=_cut("\n".join(lines))) for request, lines in alike))


def _cut(text: str) -> str:
    return text if len(text) <= limits.MIB else f"{text[: limits.MIB]}\n@@ the rest is left out @@"


def _with_call(shown: WholeRequest, call: ToolCall) -> tuple[WholeRequest, Iterator[str]]:
    request = replace(shown, tool=call.tool, subagent=call.subagent or None, path=next(iter(call.paths), None))
    if call.arguments is None:
        return request, iter([shown.text])
    parts = Parts(call.arguments, call.folder)
    rest, lines = parts.rest, iter([parts.text])
    form: str = parts.form
    match parts.form:
        case "edit":
            everywhere = bool([name for name in _EVERYWHERE if rest.pop(name, False)])
            form, lines = "diff", request_diffs.edited(parts.paths[0], parts.edits, everywhere=everywhere)
        case "write":
            form, lines = "diff", request_diffs.written(parts.paths[0], parts.text)
        case "patch":
            form = "diff"
        case "plan" if isinstance(rest.get("planFilePath"), str):
            request = replace(request, path=rest.pop("planFilePath"))
        case "question" if _are_objects(rest.get("questions")):
            if (number := _open_question(questions := rest.pop("questions"), shown.question)) is None:
                return request, iter([shown.text])  # the last page, on which the agent lists the answers
            lines = _question(questions, number, shown)
        case "question" | "other":
            form = "arguments"
    return replace(request, form=form, arguments={name: _as_text(value) for name, value in rest.items()}), lines


def _open_question(questions: list[dict[str, Any]], shown: str) -> int | None:
    """A call may have several questions, and each is a dialog of its own."""
    wanted, texts = letters_of(shown), [letters_of(_as_text(one.get("question", ""))) for one in questions]
    fitting = [at for at, text in enumerate(texts) if text == wanted]
    fitting = fitting or [at for at, text in enumerate(texts) if wanted and text and (wanted in text or text in wanted)]
    return fitting[0] if len(fitting) == 1 else None


def _question(questions: list[dict[str, Any]], number: int, shown: WholeRequest) -> Iterator[str]:
    """Its options are listed only if the dialog's own leave something out, such as a preview."""
    question = questions[number]
    if len(questions) > 1:
        yield f"Question {number + 1} of {len(questions)}"
    yield _as_text(question.get("question", ""))
    options = question["options"] if _are_objects(question.get("options")) else []
    texts = [[_as_text(value) for value in option.values() if value] for option in options]
    on_screen = letters_of("".join(option.text + option.description for option in shown.options))
    if any("preview" in option for option in options) or any(
        letters_of(one) not in on_screen for each in texts for one in each
    ):
        for label, *more in filter(None, texts):
            yield f"- {label}"
            yield from (f"  {line}" for text in more for line in text.split("\n"))


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, dict) for one in value)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _in_parts(lines: Iterator[str]) -> Iterator[str]:
    """The lines joined, in parts that are each quick to encode."""
    separator = ""
    while some := list(islice(lines, _LINES_IN_A_PART)):
        yield separator + "\n".join(some)
        separator = "\n"
