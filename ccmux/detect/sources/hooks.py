"""What Claude Code's hooks say of a turn. They arrive in any order, and some things fire none."""

from bisect import insort
from itertools import takewhile
from typing import Any

from msgspec import Struct

from ccmux.base.text import to_wire
from ccmux.detect.evidence.observations import HookCall
from ccmux.detect.evidence.reading import SAYS_SO, Dialog, Reading
from ccmux.detect.screen_rules.matching import short
from ccmux.rules.schema import HookRules
from ccmux.states import State

_REMEMBERED = 32
_TOGETHER = 1.0
"""Tools that start within this many seconds may run side by side."""
_LONGEST_SUBJECT = 16_384
_TOOL_ENDS = ("PostToolUse", "PostToolUseFailure")


class Call(Struct, frozen=True):
    at: float
    event: str
    tool_use_id: str
    reading: Reading


class HookLog(Struct):
    """The calls of the current turn, in the order in which they began."""

    calls: list[Call] = []
    session_id: str = ""

    def add(self, hook: HookCall, rules: HookRules) -> None:
        payload = hook.payload
        event, session_id = _text(payload, "hook_event_name"), _text(payload, "session_id")
        # Another `claude` that runs as a tool starts up in mid-turn, with an id of its own.
        nested = _text(payload, "source") == "startup" and bool(self._running())
        if not self.session_id or (event == "SessionStart" and not nested):
            self.session_id = session_id
        if session_id not in ("", self.session_id) or (payload.get("agent_id") and event != "PermissionRequest"):
            return
        if reading := _reading(event, payload, rules):
            insort(self.calls, Call(hook.at, event, _text(payload, "tool_use_id"), reading), key=lambda call: call.at)
            del self.calls[:-_REMEMBERED]

    def end_turn(self, now: float) -> None:
        """The agent is at rest. No hook says so after Esc or a refusal."""
        self.calls = [call for call in self.calls if call.at > now or _at_rest(call.reading.state)]

    def latest(self) -> Call | None:
        ended = {call.tool_use_id for call in self.calls if call.event in _TOOL_ENDS}
        calls = [call for call in self.calls if call.event != "PreToolUse" or call.tool_use_id not in ended]
        if calls and calls[-1].event in _TOOL_ENDS:
            return next(reversed(self._running()), calls[-1])
        return calls[-1] if calls else None

    def requests(self) -> list[Dialog]:
        """What the turn has asked permission for, the newest first."""
        return [call.reading.dialog for call in reversed(self.calls) if call.reading.dialog]

    def one_request(self) -> bool:
        """Whether the latest request is the only one that can be open."""
        since_a_tool_ended = takewhile(lambda call: call.event not in _TOOL_ENDS, reversed(self.calls))
        return sum(call.event == "PermissionRequest" for call in since_a_tool_ended) == 1 and len(self._running()) <= 1

    def _running(self) -> list[Call]:
        ended = {call.tool_use_id for call in self.calls if call.event in _TOOL_ENDS}
        running: list[Call] = []
        for call in self.calls:
            if call.event == "PreToolUse":
                # A tool that is refused, or whose hook is lost, never ends.
                running = [other for other in running if call.at - other.at < _TOGETHER]
                running += [] if call.tool_use_id in ended else [call]
            elif call.event == "UserPromptSubmit" or _at_rest(call.reading.state):
                running.clear()
        return running


def _at_rest(state: State) -> bool:
    return state in (State.IDLE, State.ERROR)


def _reading(event: str, payload: dict[str, Any], rules: HookRules) -> Reading | None:
    tool = _text(payload, "tool_name")
    edits = tool in rules.edit_tools
    subject, brief = _subject(payload.get("tool_input"), rules)
    action = f"{rules.tool_names.get(tool, tool)}: {brief}"
    description, dialog = "", None
    match event:
        case "PreToolUse":
            state, description = State.CODING if edits else State.TOOL_USE, action
        case "PostToolUse" if edits:
            state, description = State.CODING, action
        case "UserPromptSubmit" | "PreCompact" | "PostToolUse" | "PostToolUseFailure":
            state = State.THINKING
        case "PermissionRequest":
            state, description = State.AWAITING_CONFIRMATION, action
            dialog = Dialog(kind=rules.dialog_kinds.get(tool, "permission"), subject=subject)
        case "Stop":
            state = State.TOOL_USE if _has_subagent(payload.get("background_tasks")) else State.IDLE
        case "StopFailure":
            state, description = State.ERROR, _text(payload, "last_assistant_message")
        case _:
            return None
    return Reading(
        state=state,
        description=short(description[:_LONGEST_SUBJECT]),
        confidence=SAYS_SO,
        source="hook",
        why=f"hook {event}",
        dialog=dialog,
    )


def _subject(arguments: object, rules: HookRules) -> tuple[str, str]:
    """What a tool acts on, in full and in brief."""
    if isinstance(arguments, dict):
        for key in (*rules.path_keys, *rules.subject_keys):
            if subject := _text(arguments, key)[:_LONGEST_SUBJECT]:
                return subject, subject.rpartition("/")[2] if key in rules.path_keys else subject
    return "", ""


def _has_subagent(tasks: object) -> bool:
    return isinstance(tasks, list) and any(isinstance(task, dict) and task.get("type") == "subagent" for task in tasks)


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return to_wire(value).encode(errors="replace").decode() if isinstance(value, str) else ""
