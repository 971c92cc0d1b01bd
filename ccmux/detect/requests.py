"""Finds which of an agent's tool calls its dialog asks about, so that a person can be shown all of the request.

The candidates are the calls that have no result yet. Where the agent's hooks say which calls it asks about, only those
are candidates. A candidate is ruled out only if the screen surely shows something else, and the request is known only
if one is left and the screen has some sign of it. So two calls that look alike on the screen leave it in doubt.

A hook's copy of a call is the one that will run, since a user's own hook may have rewritten the transcript's. If the
hook's copy was trimmed, or was lost with a server, the transcript's stands in, provided that it has the same digest.
"""

import re
from posixpath import basename
from typing import Any, NamedTuple

from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.digest import TRIMMED_KEY, digest_of
from ccmux.detect.observations import HookCall
from ccmux.detect.reading import Dialog, Reading
from ccmux.detect.tool_calls import ToolCall, ToolCalls, letters_of, tool_call
from ccmux.rules.wrapping import CUT

SEVERAL = "several"
"""In place of a digest. A dialog then gets a new id, since it may not be the call that it was taken for."""

_NOT_FOUND = "the agent's hooks and transcript do not say what this dialog asks"
_LOOK_ALIKE = "several of the agent's requests look like this one on its screen"
_TOO_LARGE = "the agent's hook gave only a part of it, and its transcript does not have the rest"

_ESCAPE = re.compile(r"\\[nrt]")
_MIN_TELLING_LETTERS = 4


class FoundRequest(NamedTuple):
    """`doubt` is empty if all of the request is known: from `call`, or from the screen if there is no call."""

    call: ToolCall | None = None
    doubt: str = _NOT_FOUND
    alike: tuple[ToolCall, ...] = ()
    """The calls that it may be, if there are several."""


class OpenRequests:
    def __init__(self, asked: tuple[ToolCall, ...] | None = None) -> None:
        """`asked` is what an earlier server has saved."""
        self.finding = FoundRequest()
        """For the dialog that was last identified."""
        self._written = ToolCalls()
        self._asked: list[tuple[float, ToolCall]] = [(0.0, call) for call in asked or ()]
        self._started: dict[str, tuple[str, str, str]] = {}
        """The subagent, the tool and the digest of each call that a hook has announced, by its id."""
        self._hooks_ask = bool(asked)
        self._unheard: set[str] | None = None if asked is not None else set()
        """The calls that were open when this server took over. Their hooks may have reached nobody."""
        self._cached: tuple[Dialog, Dialog] | None = None

    def save(self) -> tuple[ToolCall, ...]:
        """Only what identifies each request, since the keeper is sent this again and again."""
        return tuple(replace(call, arguments=None, letters="", plain=False) for _, call in self._asked)

    def note_transcript(self, calls: ToolCalls) -> None:
        self._written = calls
        self._forget(set(calls.ended) - {call.id for call in calls.open})
        if self._unheard is None:
            self._unheard = {call.id for call in calls.open} - self._started.keys()

    def come_to_rest(self, now: float) -> None:
        """The agent shows its prompt, or has left. No hook says that a request has been refused."""
        self._asked, self._cached = [(at, call) for at, call in self._asked if at > now], None

    def identified(self, reading: Reading) -> Reading:
        """`reading`, with what is known of its dialog's request."""
        if (dialog := reading.dialog) is None or not dialog.options:
            return reading
        if self._cached is None or self._cached[0] != dialog:
            self._cached = dialog, self._identify(dialog)
        return replace(reading, dialog=self._cached[1])

    def note_hook(self, hook: HookCall, event_names: dict[str, str]) -> None:
        payload = hook.payload
        event = event_names.get(name := _text(payload, "hook_event_name"), name)
        id, tool, subagent = (_text(payload, key) for key in ("tool_use_id", "tool_name", "agent_id"))
        if event == "PreToolUse":
            self._started[id] = subagent, tool, hook_digest(payload)
            if len(self._started) > limits.OPEN_TOOL_CALLS:
                del self._started[next(iter(self._started))]
        elif event in ("PostToolUse", "PostToolUseFailure"):
            digest = hook_digest(payload)
            self._asked = [(at, call) for at, call in self._asked if call.id or call.digest != digest]
            self._forget({id} - {""})
        elif event == "PermissionRequest" and isinstance(arguments := payload.get("tool_input"), dict):
            id = id or self._id_of(subagent, tool, hook_digest(payload))
            call = tool_call(id, tool, arguments, _text(payload, "cwd"), subagent)
            if TRIMMED_KEY in payload:
                call = replace(call, digest=hook_digest(payload), arguments=None, plain=False)
            self._asked = [*self._asked, (hook.at, call)][-limits.OPEN_TOOL_CALLS :]
            self._hooks_ask, self._cached = True, None

    def _id_of(self, subagent: str, tool: str, digest: str) -> str:
        """A request has no id of its own. A user's hook may have changed its arguments since the call began."""
        taken = {call.id for _, call in self._asked}
        began = {id: one[2] for id, one in self._started.items() if one[:2] == (subagent, tool) and id not in taken}
        same = [id for id, other in began.items() if other == digest]
        return same[0] if same else next(iter(began)) if len(began) == 1 else ""

    def _forget(self, ids: set[str]) -> None:
        self._asked, self._cached = [(at, call) for at, call in self._asked if call.id not in ids], None
        self._started = {id: one for id, one in self._started.items() if id not in ids}

    def _candidates(self) -> tuple[list[ToolCall], list[ToolCall]]:
        """Those that a hook has asked about, and those that only the transcript has."""
        written = {(call.tool, call.digest): call for call in self._written.open}
        asked = [call if call.arguments is not None else written.get(_key(call), call) for _, call in self._asked]
        ids = {call.id for _, call in self._asked}
        others = [call for call in self._written.open if call.id not in ids]
        if self._hooks_ask:
            return asked, [call for call in others if call.id in (self._unheard or ())]
        return asked, others

    def _identify(self, dialog: Dialog) -> Dialog:
        asked, written = self._candidates()
        possible = {_key(call): call for call in (*written, *asked) if _could_be(call, dialog)}
        calls = list(possible.values())
        whole_on_screen = dialog.whole and all(call.plain for call in calls)
        if len(calls) == 1 and (_is_quoted(call := calls[0], dialog) or (call in asked and _is_named(call, dialog))):
            self.finding = FoundRequest(call, _TOO_LARGE if call.arguments is None else "")
            return replace(
                dialog,
                request=call.digest,
                path=next(iter(call.paths), ""),
                whole_subject=_better_subject(call, dialog),
                complete=call.arguments is not None,
            )
        self.finding = FoundRequest(None, _LOOK_ALIKE, tuple(calls)) if len(calls) > 1 else FoundRequest()
        if whole_on_screen:
            self.finding = FoundRequest(None, "")
        return replace(dialog, request=SEVERAL if len(calls) > 1 else "", complete=whole_on_screen)


def hook_digest(payload: dict[str, Any]) -> str:
    return _text(payload, TRIMMED_KEY) or digest_of(payload.get("tool_input"))


def _key(call: ToolCall) -> tuple[str, str]:
    return call.tool, call.digest


def _text(payload: dict[str, Any], key: str) -> str:
    value = payload.get(key)
    return value if isinstance(value, str) else ""


def _better_subject(call: ToolCall, dialog: Dialog) -> str:
    """The screen has a command wrapped or cut. Its name for a file is shorter than the path, and so is kept."""
    if dialog.kind != "permission" or (dialog.subject and (call.form != "command" or dialog.about == "file")):
        return ""
    # A call whose arguments are lost cannot be ruled out, so it may be another than the one that the screen shows.
    is_another = call.arguments is None and dialog.subject and not _could_be_shown_as(call.subject, dialog)
    return (
        ""
        if is_another and (dialog.whole or letters_of(dialog.subject) not in letters_of(call.subject))
        else call.subject
    )


def _could_be(call: ToolCall, dialog: Dialog) -> bool:
    """False only if the dialog is surely about something else."""
    if dialog.kind in ("plan", "question"):
        return call.form == dialog.kind
    if dialog.kind != "permission":
        return False
    if (dialog.about == "command" and call.form != "command") or (dialog.about == "file" and not call.paths):
        return False
    if not call.plain:
        return True
    if dialog.about == "command" and dialog.whole and dialog.subject:
        return _could_be_shown_as(call.subject, dialog)
    if dialog.about == "file" and not _could_be_named(call.paths, dialog.subject):
        return False
    # An edit's diff has whole lines of the file, of which the call may have only a part.
    rows = dialog.subject_rows + (() if call.form == "edit" and dialog.about == "file" else dialog.excerpt)
    return all(CUT.search(row) or _has(call, row) for row in rows)


def _could_be_named(paths: tuple[str, ...], subject: str) -> bool:
    names = {letters_of(basename(path)) for path in paths}
    return not subject or bool(CUT.search(subject)) or letters_of(basename(subject)) in names


def _has(call: ToolCall, row: str) -> bool:
    """An agent may draw an argument as JSON, with its line feeds escaped."""
    return letters_of(row) in call.letters or letters_of(_ESCAPE.sub("", row)) in call.letters


def _is_quoted(call: ToolCall, dialog: Dialog) -> bool:
    """Whether the screen has some of the call's own text."""
    shown = letters_of(dialog.subject)
    if shown and shown in (letters_of(call.subject), *(letters_of(basename(path)) for path in call.paths)):
        return True
    rows = (*dialog.subject_rows, *dialog.excerpt, dialog.question, *dialog.detail.split("\n"))
    return any(len(letters_of(row)) >= _MIN_TELLING_LETTERS and _has(call, row) for row in rows)


def _is_named(call: ToolCall, dialog: Dialog) -> bool:
    """Whether the screen names the call's tool, or its kind."""
    name = letters_of(call.tool.rpartition("__")[2]).casefold()
    return dialog.kind != "permission" or bool(dialog.about) or name in letters_of(dialog.detail).casefold()


def _could_be_shown_as(command: str, dialog: Dialog) -> bool:
    """The screen hides what white space was at the end of a full row, and draws a tab as spaces. It shows the rest."""
    if "".join(command.split()) != "".join(dialog.subject.split()):
        return False
    written, shown = _gaps(command), _gaps(dialog.subject)
    for at in written.keys() | shown.keys():
        real, seen = written.get(at, ""), shown.get(at, "")
        hidden = at in dialog.wraps and "\n" not in seen and bool(real)
        if not (real == seen or hidden or ("\t" in real and seen and real.count("\n") == seen.count("\n"))):
            return False
    return True


def _gaps(text: str) -> dict[int, str]:
    """Each run of white space, by how many other characters come before it. Spaces that end a line cannot be seen."""
    gaps, at = {}, 0
    for word, gap in re.findall(r"(\S+)(\s*)", text.strip()):
        at += len(word)
        gaps[at] = "\n" * gap.count("\n") + gap.rpartition("\n")[2]
    return gaps
