"""What an agent's rules make of one frame."""

from msgspec import Struct

from ccmux.detect.agents.dialogs import read_dialog
from ccmux.detect.agents.regions import View
from ccmux.detect.agents.rules import AgentRules
from ccmux.detect.agents.schema import Draft, FactRules, Rule
from ccmux.detect.agents.styles import without_faint
from ccmux.detect.agents.wrapping import squeeze, unwrap
from ccmux.detect.observations import Facts
from ccmux.detect.reading import Dialog
from ccmux.text import one_line

LONGEST_DESCRIPTION = 80
_MULTIPLES = {"k": 1_000, "m": 1_000_000}


class Sighting(Struct, frozen=True):
    """The first rule that a frame matches."""

    rule: Rule
    description: str
    dialog: Dialog | None


def short(description: str) -> str:
    return one_line(squeeze(description).rstrip(":"), LONGEST_DESCRIPTION)


def sight(view: View, rules: AgentRules) -> Sighting | None:
    for rule in rules.rules:
        groups = view.groups(rule.when)
        if groups is None or view.any_holds(rule.unless):
            continue
        dialog = read_dialog(view, rule.dialog, rules.menus) if rule.dialog else None
        if dialog:
            groups = {"question": dialog.question, "subject": dialog.subject} | groups
        elif rule.state == "awaiting_confirmation":
            dialog = Dialog(kind="other")
        return Sighting(rule, short(rule.description.format_map(groups)), dialog)
    return None


def read_draft(view: View, draft: Draft | None) -> str | None:
    rows = view.rows(draft.within) if draft else None
    if draft is None or rows is None or view.any_holds(draft.unless):
        return None

    def typed(text: str) -> str:
        return draft.remove.remove(text) if draft.remove else text

    text = typed(view.text(draft.within) or "")
    if not text.strip() or (draft.placeholder and draft.placeholder.search(text.strip())):
        return ""
    # `any` stops at the first row with typed text, since styles are slow to read.
    if not any(typed(without_faint(view.frame.lines[row], view.runs(row))).strip() for row in rows):
        return ""
    return unwrap(text, view.frame.cols)


def read_facts(view: View, rules: FactRules, known: Facts) -> Facts:
    """`known`, with what this frame adds."""
    tokens = _count(view.extract(rules.turn_tokens))
    return Facts(
        model=short(view.extract(rules.model)) or known.model,
        session_id=short("".join(view.extract(rules.session_id).split())) or known.session_id,
        turn_tokens=known.turn_tokens if tokens is None else tokens,
    )


def _count(text: str) -> int | None:
    text = text.strip().lower().replace(",", "")
    multiple = _MULTIPLES.get(text[-1:], 1)
    try:
        count = round(float(text.rstrip("km")) * multiple)
    except (ValueError, OverflowError):
        return None
    return count if 0 <= count < 2**53 else None
