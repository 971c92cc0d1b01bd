"""A tool's rule file: a few regexes over the lines that it prints."""

from typing import Annotated

from msgspec import Meta, Struct

from ccmux.rules.pattern import Pattern
from ccmux.rules.schema import RULE_CONFIDENCE, STATUS_TTL_S


class ToolRules(Struct, frozen=True, kw_only=True):
    name: str
    process_names: tuple[str, ...] = ()
    command_regex: Pattern | None = None
    match_regex: Pattern | None = None
    active_regex: Pattern | None = None
    idle_regex: Pattern | None = None
    error_regex: Pattern | None = None
    confidence: Annotated[float, Meta(ge=0, le=1)] = RULE_CONFIDENCE
    ttl_seconds: Annotated[float, Meta(gt=0, le=86400)] = STATUS_TTL_S

    def __post_init__(self) -> None:
        if not (self.process_names or self.command_regex or self.match_regex):
            raise ValueError("nothing selects this rule; add process_names or match_regex")
        if any("," in name or " " in name for name in self.process_names):
            raise ValueError("process_names holds a comma or a space; write several names as a list: [one, two]")
        for key in ("command_regex", "match_regex", "active_regex", "idle_regex", "error_regex"):
            if (pattern := getattr(self, key)) and pattern.search("") and pattern.search("\0"):
                raise ValueError(f"{key} matches every line; remove it, or look for a stray | or *")
