"""The parts of an agent's rule file. `docs/agent-rules.md` describes each key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ccmux.rules.pattern import Pattern
from ccmux.rules.wrapping import MARGIN

RULE_CONFIDENCE = 0.9
STATUS_TTL_S = 2.0
"""How long a status holds when nothing refreshes it."""

# The regions that need no definition: those made of screen rows, and those that are only text.
ROW_REGIONS = frozenset({"screen", "cursor_row"})
TIMED_REGIONS = frozenset({"just_sent", "just_closed", "just_resized"})
TEXT_REGIONS = TIMED_REGIONS | {
    "title",
    "before_cursor",
    "modes",
    "draft",
    "opened_with",
    "opened_by_paste",
    "just_counted",
    "said",
    "was",
}

Conditions = dict[str, Pattern]
"""A pattern for each of some regions. The empty pattern asks only that the region is there."""

# `State` would take a misspelt name for `unknown`.
StateName = Literal[
    "starting", "idle", "thinking", "coding", "tool_use", "awaiting_confirmation", "active", "error", "unknown"
]
DialogKind = Literal["permission", "question", "plan", "trust", "other"]
ErrorKind = Literal["usage_limit", "login", "network", "other"]


class RulePart(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Region(RulePart, frozen=True, kw_only=True):
    """Some whole rows of the screen, found by the layout."""

    within: str = field(default="screen", name="in")
    above: str | None = None
    below: str | None = None
    match: Pattern | None = None
    start: Pattern | None = field(default=None, name="from")
    after: Pattern | None = None
    to: Pattern | None = None
    before: Pattern | None = None
    last: int | None = None
    otherwise: str | None = None

    def __post_init__(self) -> None:
        if (self.start and self.after) or (self.to and self.before):
            raise ValueError("a region takes one of `from` and `after`, and one of `to` and `before`")
        if self.last is not None and self.last < 1:
            raise ValueError("`last` must be 1 or more")

    @property
    def needs(self) -> list[str]:
        return [name for name in (self.within, self.above, self.below, self.otherwise) if name]


class Extract(RulePart, frozen=True, kw_only=True):
    """Text from a region: the group `text` of the last match, else the whole match, else the whole region."""

    within: str = field(name="in")
    match: Pattern | None = None
    remove: Pattern | None = None
    skip_faint: bool = False
    cut: bool = False
    when: Conditions = {}
    unless: Conditions = {}


class Draft(RulePart, frozen=True, kw_only=True):
    within: str = field(name="in")
    remove: Pattern | None = None
    placeholder: Pattern | None = None
    cut: bool = False
    unless: Conditions = {}


class Choice(RulePart, frozen=True, kw_only=True):
    """What an option means, by its text."""

    match: Pattern
    text: str = ""
    role: Literal["yes", "always", "no", "other"] = "other"
    keys: tuple[str, ...] = ()
    takes_text: bool = False
    typed: bool = False
    field_keys: tuple[str, ...] = ()


class Menu(RulePart, frozen=True, kw_only=True):
    """How a dialog lists its options, and how one is picked."""

    within: str = field(name="in")
    option: Pattern
    remove: Pattern | None = None
    choices: tuple[Choice, ...] = ()
    after_key: tuple[str, ...] = ()
    selected_style: Literal["highlighted", "bold"] = "highlighted"
    previous: str = "Up"
    next: str = "Down"
    confirm: tuple[str, ...] = ("Enter",)
    dismiss: tuple[str, ...] = ("Escape",)
    key_opens_field: bool = False
    field_takes_paste: bool = True

    def __post_init__(self) -> None:
        if self.option.lacks_group("text"):
            raise ValueError("`option` needs a group named text: (?P<text>…)")


class DialogRule(RulePart, frozen=True, kw_only=True):
    kind: DialogKind = "other"
    menus: tuple[str, ...] = ()
    question: tuple[Extract, ...] = ()
    subject: tuple[Extract, ...] = ()
    detail: tuple[Extract, ...] = ()
    about: Literal["", "command", "file"] = ""
    excerpt: tuple[Extract, ...] = ()
    notice: tuple[Extract, ...] = ()
    whole: tuple[Conditions, ...] = ()
    margin: int = MARGIN
    breaks_after: str = ""


class Rule(RulePart, frozen=True, kw_only=True):
    """Maps a screen to a state. With no `state`, it matches a screen that hides the state, which stays as it was."""

    name: str
    state: StateName | None = None
    when: Conditions = {}
    unless: Conditions = {}
    description: str = ""
    dialog: DialogRule | None = None
    weak: bool = False
    overrules: bool = False
    lasts: float | None = None
    error_kind: ErrorKind | None = None

    def __post_init__(self) -> None:
        if not self.when:
            raise ValueError(f"the rule {self.name!r} needs `when`")
        if self.dialog and self.state != "awaiting_confirmation":
            raise ValueError(f"the rule {self.name!r} has a `dialog`, so its state must be awaiting_confirmation")
        if self.error_kind and self.state != "error":
            raise ValueError(f"the rule {self.name!r} has an `error_kind`, so its state must be error")


class ErrorMessage(RulePart, frozen=True, kw_only=True):
    """What kind an error is, by its message. The group `resets` says when a usage limit ends."""

    error_kind: ErrorKind
    match: Pattern


class Activity(RulePart, frozen=True, kw_only=True):
    """Refines the state `thinking` by what the agent is doing."""

    name: str
    state: Literal["thinking", "coding", "tool_use"]
    when: Conditions
    unless: Conditions = {}
    description: str = ""
    weak: bool = False
    lags: float | None = None


class FactRules(RulePart, frozen=True, kw_only=True):
    model: tuple[Extract, ...] = ()
    session_id: tuple[Extract, ...] = ()
    turn_tokens: tuple[Extract, ...] = ()
    context_tokens: tuple[Extract, ...] = ()
    context_window: tuple[Extract, ...] = ()
    cleared: tuple[Conditions, ...] = ()


class HookRules(RulePart, frozen=True, kw_only=True):
    """The agent's own names for the events, tools and arguments in its hook payloads."""

    event_names: dict[str, str] = {}
    edit_tools: tuple[str, ...] = ()
    tool_names: dict[str, str] = {}
    path_keys: tuple[str, ...] = ()
    subject_keys: tuple[str, ...] = ()
    dialog_kinds: dict[str, DialogKind] = {}


class DrivingRules(RulePart, frozen=True, kw_only=True):
    """How the agent is typed into, and how an answer is found on its screen."""

    interrupt: tuple[str, ...] = ("Escape",)
    clear_line: tuple[str, ...] = ("C-e", "C-u", "BSpace", "Delete")
    clear_box: tuple[str, ...] = ()
    """Pressed once in place of `clear_line`, for an agent that takes several keys in one write for text."""
    repeat_enter: bool = True
    takes_line_feeds: bool = False
    """Whether a line feed begins a new line of the draft, although the agent asks for no bracketed paste."""
    paste_lines: Annotated[int, Meta(ge=1)] | None = None
    """A text with more lines is pasted in pieces of this many."""
    refused_prompts: Pattern | None = None
    """Matches a prompt that the agent would not take as text, even after a space."""
    dialog_delay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    trust_delay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    echo: Pattern | None = None
    not_answer: Pattern | None = Pattern(r"^ *[^\w\s]{8,}\Z")
