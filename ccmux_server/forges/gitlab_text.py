"""Words a description so that GitLab runs none of it, and takes the failure out of a job's trace."""

import re

from ccmux.base.text import without_colours
from ccmux_server.forges.forge import MAX_LOG_CHARACTERS

_QUICK_ACTION = re.compile(r"^(?=/\w+(?:\s|$))", re.M)
_SECTIONS_AFTER_FAILURE = (
    "after_script",
    "archive_cache_on_failure",
    "upload_artifacts_on_failure",
    "cleanup_file_variables",
)
_AFTER_FAILURE = re.compile(rf"section_start:\d+:(?:{'|'.join(_SECTIONS_AFTER_FAILURE)})[\[\r]".encode())
_TIMESTAMP = re.compile(r"(?:^|\n)\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE]([ +])")
_SECTION_MARKER = re.compile(r"section_(?:start|end):\d+:[\w.-]+(?:\[[^\]\n]*\])?\r?")
_MAX_RAW_BYTES = 32 * MAX_LOG_CHARACTERS


def without_quick_actions(description: str) -> str:
    """GitLab runs a line such as `/merge` if the slash is its first character, once carriage returns are taken out.

    A space before it changes nothing that a reader sees. GitLab may trim a space at the very start, and read the
    description again at the next edit, so there the slash gets Markdown's backslash.
    """
    text = description.replace("\r\n", "\n").replace("\r", "\n").strip()
    return _QUICK_ACTION.sub(lambda found: " " if found.start() else "\\", text)


def failure_in(trace: bytes) -> str:
    """The end of what the job printed before the runner began to clean up, and the runner's verdict."""
    cleanup = _AFTER_FAILURE.search(trace)
    end = cleanup.start() if cleanup else len(trace)
    verdict = trace.rfind(b"ERROR: Job failed", end)
    parts = [trace[max(0, end - _MAX_RAW_BYTES) : end]]
    if verdict >= 0:
        parts.append(trace[verdict : verdict + 1000].partition(b"\n")[0])
    return "\n".join(filter(None, map(_as_shown, parts)))[-MAX_LOG_CHARACTERS:]


def _as_shown(raw: bytes) -> str:
    """A `+` after a timestamp continues the line before. A carriage return writes over its line."""
    text = _TIMESTAMP.sub(lambda found: "" if found[1] == "+" else "\n", raw.decode(errors="replace"))
    lines = without_colours(_SECTION_MARKER.sub("", text)).split("\n")
    return "\n".join(line.rstrip().rpartition("\r")[2] for line in lines).strip("\n")
