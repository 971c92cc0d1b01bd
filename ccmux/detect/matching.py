"""Matches an agent's rules against one frame: its state, its activity, the text in its input box, and facts."""

from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from ccmux.base.text import one_line
from ccmux.detect.dialogs import read_dialog
from ccmux.detect.observations import Facts
from ccmux.detect.reading import Dialog, ErrorCause
from ccmux.detect.regions import ScreenRegions
from ccmux.rules.agent import AgentRules
from ccmux.rules.schema import Activity, Draft, ErrorMessage, FactRules, Rule
from ccmux.rules.wrapping import rejoin, squeeze, unwrap
from ccmux.states import State

_MAX_DESCRIPTION_CHARS = 80
_MARKER_REDRAW_S = 0.6
"""A marker that comes back within this many seconds was only being redrawn."""
_MULTIPLES = {"k": 1_000, "m": 1_000_000}


class ScreenMatch(Struct, frozen=True):
    """The first rule that a frame matches."""

    rule: Rule
    state: State | None
    description: str
    why: str
    sure: bool
    dialog: Dialog | None = None
    until: float = inf
    then: "ScreenMatch | None" = None
    """What the same frame means after `until`. A spinner may stand still, so no new frame need come."""
    cause: ErrorCause | None = None


def short_description(description: str) -> str:
    return one_line(squeeze(description).rstrip(":"), _MAX_DESCRIPTION_CHARS)


def match_rules(view: ScreenRegions, rules: AgentRules) -> ScreenMatch | None:
    for rule in rules.rules:
        groups = view.groups(rule.when)
        if groups is None or view.any_holds(rule.unless):
            continue
        dialog = read_dialog(view, rule.dialog, rules.menus) if rule.dialog else None
        if dialog:
            groups = {"question": dialog.question, "subject": dialog.subject} | groups
        elif rule.state == "awaiting_confirmation":
            dialog = Dialog(kind="other")
        state = State(rule.state) if rule.state else None
        text, cause = rule.description.format_map(groups), None
        if rule.error_kind:
            cause = ErrorCause(rule.error_kind, squeeze(groups.get("resets", "")))
        elif state is State.ERROR:
            cause = error_cause(rules.errors, text)
        sure = bool(state) and not rule.weak
        return ScreenMatch(rule, state, short_description(text), f"rule {rule.name!r}", sure, dialog, cause=cause)
    return None


def error_cause(errors: Sequence[ErrorMessage], message: str) -> ErrorCause | None:
    for error in errors:
        if found := error.match.search(squeeze(message)):
            return ErrorCause(error.error_kind, found.groupdict("").get("resets", ""))
    return None


class Activities:
    """Refines `thinking` by the first activity that matches.

    An activity with `lags` stays on the screen after it has ended. So when the second match changes, that one wins
    for `lags` seconds.
    """

    def __init__(self, activities: Sequence[Activity]) -> None:
        self._activities = activities
        self._second: tuple[State | None, str] | None = None
        self._second_changed_at = -inf
        self._gone_at = -inf
        """When the marker left the screen. Infinite while it is there."""

    def refine(self, match: ScreenMatch | None, view: ScreenRegions, now: float) -> ScreenMatch | None:
        if match is None or match.state is not State.THINKING:
            self._gone_at = min(self._gone_at, now)
            return match
        matching = self._matching(match, view)
        first, lags = next(matching)
        if lags is None:
            self._gone_at = min(self._gone_at, now)
            return first
        second, _ = next(matching)
        current = second.state, second.description
        if now - self._gone_at > _MARKER_REDRAW_S:
            self._second_changed_at = -inf
        elif current != self._second and second.description:
            self._second_changed_at = now
        self._second, self._gone_at = current, inf
        until = self._second_changed_at + lags
        return replace(second, until=until, then=first) if now < until and second.state is not first.state else first

    def _matching(self, match: ScreenMatch, view: ScreenRegions) -> Iterator[tuple[ScreenMatch, float | None]]:
        for activity in self._activities:
            groups = view.groups(activity.when)
            if groups is not None and not view.any_holds(activity.unless):
                refined = replace(
                    match,
                    state=State(activity.state),
                    description=short_description(activity.description.format_map(groups)),
                    why=f"{match.why}, activity {activity.name!r}",
                    sure=match.sure and not activity.weak,
                )
                yield refined, activity.lags
        yield match, None


def read_draft(view: ScreenRegions, draft: Draft | None) -> str | None:
    rows = view.rows(draft.within) if draft else None
    if draft is None or rows is None or view.any_holds(draft.unless):
        return None

    def typed(text: str) -> str:
        return draft.remove.blank(text) if draft.remove else text

    text = typed(view.text(draft.within) or "")
    placeholder = draft.placeholder and draft.placeholder.search(text.strip())
    if not text.strip() or (placeholder and view.has_styles(draft.within, placeholder, len(text) - len(text.lstrip()))):
        return ""
    # `any` stops at the first row with typed text, since styles are slow to read.
    if not any(typed(view.without_faint(row)).strip() for row in rows):
        return ""
    return rejoin(text, view.frame.cols) if draft.cut else unwrap(text, view.frame.cols)


def read_facts(view: ScreenRegions, rules: FactRules, known: Facts) -> Facts:
    """`known`, with what this frame adds."""
    tokens = _count(view.extract(rules.turn_tokens))
    cleared = any(view.groups(conditions) is not None for conditions in rules.cleared)
    context = _count(view.extract(rules.context_tokens))
    if context is None:
        context = known.context_tokens and (0 if cleared else known.context_tokens)
    return Facts(
        model=short_description(view.extract(rules.model)) or known.model,
        session_id=short_description("".join(view.extract(rules.session_id).split())) or known.session_id,
        turn_tokens=known.turn_tokens if tokens is None else tokens,
        context_tokens=context,
        context_window=_count(view.extract(rules.context_window)) or known.context_window,
        cleared=cleared or None,
    )


def _count(text: str) -> int | None:
    if not text:
        return None
    text = text.strip().lower().replace(",", "")
    multiple = _MULTIPLES.get(text[-1:], 1)
    try:
        count = round(float(text.rstrip("km")) * multiple)
    except (ValueError, OverflowError):
        return None
    return count if 0 <= count < 2**53 else None
