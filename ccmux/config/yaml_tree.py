"""Parses YAML into text, lists and mappings. Values stay text (`no` is not False), and keys know their line."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from ccmux.config.values import BadValue, LocatedDict, Null

_MAX_VALUES = 20_000
_MAX_DEPTH = 32
_QUOTE = "put the value in single quotes"
# What pasting from a web page or a chat brings along.
_FENCE = re.compile(r"(?m)^```\w*[ \t]*$")
_SPACING = re.compile(r"(?m)^[ \xa0-]*(?:[\w-]+:[ \xa0]+)?")
_CURLY_QUOTED = re.compile(r"[“„‘].*[”“’]")
_FIXES = {
    "escape": "put a regex in single quotes, where a backslash is only a backslash",
    "nesting": "it is nested too deeply",
    "tab": "indent with spaces",
    "cannot start any token": f"indent with spaces, not tabs, and if it starts with a symbol, {_QUOTE}",
    "mapping values are not allowed": f"check the indentation, and if it holds a colon, {_QUOTE}",
    "end of stream": "close the quote or the bracket",
}


def parse_yaml(text: str) -> Any:
    """The file's one document, ready for `values.convert`; None if it is empty. Raises `BadValue`."""
    text = _SPACING.sub(lambda found: found[0].replace("\xa0", " "), _FENCE.sub("", text))
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return _TreeBuilder(events).document()
    except yaml.MarkedYAMLError as error:
        cause = error.problem or "not YAML"
        fix = next((fix for sign, fix in _FIXES.items() if sign in cause), f"check the indentation, or {_QUOTE}")
        unclosed = "quoted" in (error.context or "") or "flow" in (error.context or "") or "expected ':'" in cause
        mark = error.context_mark if unclosed else error.problem_mark
        raise BadValue(f"{cause}; {fix}", min(mark.line, text.rstrip().count("\n")) + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise BadValue(f"holds the control character U+{error.character:04X}; remove it", line) from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _TreeBuilder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        """Counts what an alias stands for each time, since whoever walks the tree pays for each."""

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent) and (value := self._value(next(self._events), 0)):
                if found is not None:
                    raise BadValue("a second document starts here; give it a file of its own", _line(event))
                found = value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise BadValue("nested too deeply", _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise BadValue(f"no anchor is named {event.anchor}; {_QUOTE}", _line(event))
            value, size = self._anchors[event.anchor]
            self._count(size, event)
            return value
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise BadValue(f"YAML takes {event.tag} for a tag; {_QUOTE}", _line(event))
        before = self._values
        self._count(1, event)
        if isinstance(event, yaml.ScalarEvent):
            if not event.style and _CURLY_QUOTED.fullmatch(event.value):
                raise BadValue(
                    "the value is in curly quotes, which YAML takes for text; use straight ones", _line(event)
                )
            is_null = not event.style and not event.tag and event.value.lower() in ("", "~", "null")
            value = Null(event.value) if is_null else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(_line(event), depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, line: int, depth: int) -> LocatedDict:
        mapping = LocatedDict(line)
        merged = []
        for event in self._until(yaml.MappingEndEvent):
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if not isinstance(key, str):
                raise BadValue(f"a key must be text; {_QUOTE}", _line(event))
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in mapping:
                raise BadValue(f"the key {key} is repeated from line {mapping.lines[key]}; keep one", _line(event))
            else:
                mapping[key], mapping.lines[key] = value, _line(event)
        for other in merged:
            if not isinstance(other, LocatedDict):
                raise BadValue("<< takes a mapping", line)
            for key in (key for key in other if key not in mapping):
                mapping[key], mapping.lines[key] = other[key], other.lines[key]
        return mapping

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _count(self, values: int, event: Any) -> None:
        self._values += values
        if self._values > _MAX_VALUES:
            raise BadValue(f"the file holds over {_MAX_VALUES} values, with its aliases; shorten it", _line(event))
