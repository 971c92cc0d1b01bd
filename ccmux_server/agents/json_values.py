"""Takes values out of an agent's JSON. One of the wrong type counts as missing."""


def field(value: object, path: str) -> object:
    """What is at a path such as `cache.read` in JSON objects, or None."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def parts_in(value: object, path: str | None = None) -> list[dict[str, object]]:
    """The objects in a list."""
    value = field(value, path) if path else value
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []


def text_in(content: object) -> str:
    """A text, or that of a list of parts, less the model's thoughts and what the agent has added."""
    if isinstance(content, str):
        return content
    said = (part for part in parts_in(content) if part.get("type", "text") == "text")
    texts = (part.get("text") for part in said if not (part.get("thought") or part.get("synthetic")))
    return "".join(text for text in texts if isinstance(text, str))
