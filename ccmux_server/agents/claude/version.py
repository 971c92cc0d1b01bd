"""Which hook events the installed Claude Code knows. An old one refuses to start if its settings name any other."""

import os
import re
import shutil
from collections.abc import Mapping

from ccmux_server.agents.common.files import head

_ALWAYS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Notification", "Stop", "SubagentStop")
_EVENTS_SINCE = {
    (0, 0, 0): (*_ALWAYS, "PreCompact", "SessionEnd"),
    (2, 0, 76): ("PostToolUseFailure", "PermissionRequest", "SubagentStart"),
    (2, 1, 197): ("StopFailure",),
}
_OLDEST_TESTED = (2, 0, 76)
_NUMBER = r"(\d+)\.(\d+)\.(\d+)"
_IN_PATH = re.compile(rf"(?:/claude/versions/|claude-code[-/@]){_NUMBER}")
_IN_PACKAGE = re.compile(rf'"name": *"@anthropic-ai/claude-code[^"]*",\s*"version": *"{_NUMBER}')


def hook_events(program: str, env: Mapping[str, str], cwd: str) -> list[str]:
    version = _version(program, env, cwd) or _OLDEST_TESTED
    return [event for since, events in _EVENTS_SINCE.items() if version >= since for event in events]


def _version(program: str, env: Mapping[str, str], cwd: str) -> tuple[int, ...] | None:
    """From where it is installed: running `claude --version` would hold up the server."""
    path = os.path.join(cwd, program) if "/" in program else shutil.which(program, path=env.get("PATH", os.defpath))
    if path is None:
        return None
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    packages = (head(f"{each}/package.json", 4096) for each in (folder, os.path.dirname(folder)))
    found = _IN_PACKAGE.search(b"".join(packages).decode(errors="replace")) or _IN_PATH.search(path)
    return tuple(map(int, found.groups())) if found else None
