"""As much of GraphQL as the mock of GitHub needs, with GitHub's paging and its formula for the points of a query.

An object is a dict with a `__typename`. A field that takes arguments is a function.
"""

import json
import re
from typing import NamedTuple

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\.\.\.|[$\w-]+|[^\s,]')


class GraphError(Exception):
    """Makes one field null, and is listed in the answer's `errors`. Its arguments are a type and a message."""


class Field(NamedTuple):
    """A fragment that is used has the name `...`, and its own name or its type as the `alias`."""

    alias: str
    name: str
    arguments: dict
    fields: list


class Query:
    def __init__(self, document, variables):
        self._tokens, self._variables = _TOKEN.findall(document)[::-1], variables
        self._fragments, self._errors = {}, []
        while self._tokens:
            heading = []
            while self._tokens[-1] != "{":
                heading.append(self._tokens.pop())
            if heading[:1] == ["fragment"]:
                self._fragments[heading[1]] = Field(heading[3], "...", {}, self._selection())
            else:
                self._fields = self._selection()

    def points(self):
        """Each connection needs one request for every node above it. A hundred requests are a point."""

        def requests(fields, parents):
            total = 0
            for field in map(self._spread, fields):
                size = field.arguments.get("first") or field.arguments.get("last")
                count = size or len(field.arguments.get("ids", ())) or 1
                total += (parents if size else 0) + requests(field.fields, parents * count)
            return total

        return max(1, int(requests(self._fields, 1) / 100 + 0.5))

    def answer(self, root):
        data = self._select(root, self._fields, [])
        return {"data": data} | ({"errors": self._errors} if self._errors else {})

    def _spread(self, field):
        return self._fragments[field.alias] if field.name == "..." and not field.fields else field

    def _select(self, value, fields, path):
        if value is None or not fields:
            return value
        if isinstance(value, list):
            return [self._select(item, fields, [*path, index]) for index, item in enumerate(value)]
        found = {}
        for alias, name, arguments, inner in map(self._spread, fields):
            if name == "...":
                found |= self._select(value, inner, path) if value.get("__typename", alias) == alias else {}
                continue
            try:
                chosen = value[name](**arguments) if callable(value[name]) else value[name]
            except GraphError as error:
                self._errors.append({"type": error.args[0], "path": [*path, alias], "message": error.args[1]})
                chosen = None
            found[alias] = self._select(chosen, inner, [*path, alias])
        return found

    def _take(self, token):
        return self._tokens[-1] == token and self._tokens.pop()

    def _selection(self):
        fields = []
        if self._take("{"):
            while not self._take("}"):
                alias = name = self._tokens.pop()
                if name == "...":
                    self._take("on")
                    alias = self._tokens.pop()
                elif self._take(":"):
                    name = self._tokens.pop()
                fields.append(Field(alias, name, self._pairs(")") if self._take("(") else {}, self._selection()))
        return fields

    def _pairs(self, end):
        pairs = {}
        while not self._take(end):
            name, _ = self._tokens.pop(), self._tokens.pop()
            pairs[name] = self._value()
        return pairs

    def _value(self):
        token = self._tokens.pop()
        if token == "{":
            return self._pairs("}")
        if token == "[":
            return list(iter(self._value, "]"))
        if token.startswith("$"):
            return self._variables.get(token[1:])
        return json.loads(token) if re.match(r'["\d-]|true$|false$', token) else token


def connection(nodes, page_size, first=None, last=None, after=None):
    if not 1 <= (first or last or 0) <= 100:
        raise GraphError("EXCESSIVE_PAGINATION", "You must provide a `first` or `last` value within 1-100.")
    start = max(0, len(nodes) - last) if last else int(after or 0)
    end = len(nodes) if last else start + min(first, page_size)
    more = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
    return {"totalCount": len(nodes), "nodes": nodes[start:end], "pageInfo": more}
