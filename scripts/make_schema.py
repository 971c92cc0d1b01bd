"""usage: make_schema.py FILE    Writes the JSON Schema of all messages, from the structs."""

import json
import re
import sys
from typing import Any

import msgspec

from ccmux.base.message import Request, reply_type, tag_of
from ccmux.wire.catalog import all_messages


def schema() -> dict[str, Any]:
    kinds = all_messages()
    references, definitions = msgspec.json.schema_components(kinds)
    for kind, reference in zip(kinds, references, strict=True):
        if issubclass(kind, Request):
            definitions[reference["$ref"].rpartition("/")[2]]["x-reply"] = references[kinds.index(reply_type(kind))]
    document = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A message of the ccmux protocol",
        "anyOf": references,
        "$defs": definitions,
    }
    # A definition is named for its tag, which never changes, and not for its class.
    text = json.dumps(document)
    for kind in kinds:
        name = tag_of(kind).title().replace("_", "")
        text = re.sub(rf'(?<=["/]){kind.__name__}(?=")', name, text)
    document = json.loads(text)
    return document | {"$defs": dict(sorted(document["$defs"].items()))}


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        file.write(json.dumps(schema(), indent=1, ensure_ascii=False) + "\n")
