"""Chooses the tracker for a pattern file."""

from math import inf

import msgspec
from msgspec.structs import replace

from ccmux.detect.evidence.observations import HookCall, Observation
from ccmux.detect.evidence.reading import Dialog, Reading
from ccmux.detect.sources.agent_tracker import AgentTracker, credited, same_kind
from ccmux.detect.sources.hooks import HookLog
from ccmux.rules.agent import AgentRules
from ccmux.rules.schema import HookRules
from ccmux.states import State
from ccmux.terminal.frame import Frame


class HookTracker(AgentTracker):
    """A hook decides only what the screen hides.

    No hook fires on Esc, a refusal or an approval; a user's own hook can answer a request or prolong a turn; and any
    hook can be late. So where the screen is sure, a hook can only agree with it and name the tool exactly.
    """

    def __init__(self, rules: AgentRules, words: HookRules) -> None:
        super().__init__(rules)
        self._words = words
        self._hooks = HookLog()
        self._sure_until = -inf

    def observe(self, observation: Observation, now: float) -> None:
        if isinstance(observation, HookCall):
            self._hooks.add(observation, self._words)
            return
        before, was_sure = self._memory.shown, self._screen_is_sure
        super().observe(observation, now)
        after = self._memory.shown
        if isinstance(observation, Frame) and was_sure:
            self._sure_until = now
        if before and after and same_kind(after.state, State.IDLE) and not same_kind(before.state, State.IDLE):
            self._hooks.end_turn(now)

    def evidence(self, now: float) -> list[Reading]:
        call = self._hooks.latest()
        readings = super().evidence(now) + ([call.reading] if call else [])
        return sorted(readings, key=lambda reading: -reading.confidence)

    def save(self) -> bytes:
        return msgspec.msgpack.encode((super().save(), self._hooks))

    def restore(self, saved: bytes) -> None:
        try:
            own, self._hooks = msgspec.msgpack.decode(saved, type=tuple[bytes, HookLog])
        except msgspec.DecodeError:
            own = saved
        super().restore(own)
        # The calls that were made while no server ran are lost, so none of these is known to be the latest.
        self._sure_until = max((call.at for call in self._hooks.calls), default=-inf)

    def _verdict(self, now: float) -> Reading | None:
        verdict, call = super()._verdict(now), self._hooks.latest()
        if call is None:
            return verdict
        hook = call.reading
        is_news = not self._screen_is_sure and call.at > self._sure_until
        if verdict is None:
            # A screen that no rule knows may be a dialog, whatever the last hook said.
            return hook if is_news and hook.state is not State.IDLE else None
        if verdict.dialog:
            return self._with_request(verdict, verdict.dialog, hook)
        if verdict.state is hook.state or (not self._screen_is_sure and verdict.state.busy and hook.state.busy):
            # The screen's words come first, so that a late hook does not reword the state.
            own = verdict.description if verdict.state is hook.state else ""
            merged = replace(verdict, state=hook.state, description=own or hook.description)
            return merged if verdict.source == "status" else credited(merged, hook)
        return hook if is_news and verdict.source != "status" else verdict

    def _with_request(self, verdict: Reading, dialog: Dialog, hook: Reading) -> Reading:
        """The hook has a command as it was written, where the screen has it wrapped or scrolled away."""
        requests = [request.subject for request in self._hooks.requests()] if dialog.kind == "permission" else []
        letters = "".join(dialog.subject.split())
        subject = next((subject for subject in requests if "".join(subject.split()) == letters), dialog.subject)
        # Parallel tools queue their requests, so only a lone one is surely the one on the screen.
        if not letters and self._hooks.one_request() and hook.dialog:
            subject = hook.dialog.subject
        verdict = replace(verdict, dialog=replace(dialog, subject=subject))
        return credited(verdict, hook) if hook.dialog and verdict.source != "status" else verdict
