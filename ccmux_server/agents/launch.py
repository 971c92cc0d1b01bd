"""The command line and environment with which an agent is started."""

import itertools
import json
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ccmux.base import limits
from ccmux.base.files import write_atomically
from ccmux.base.paths import Paths
from ccmux_server.agents.claude.version import hook_events
from ccmux_server.agents.common.arguments import has_subcommand, parse, value_of
from ccmux_server.agents.resume import resume_command

__all__ = ["prepare", "resume_command"]

# With these, an agent started from inside another takes itself for a part of that one.
_NESTING = (
    *("CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_PID"),
    *("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_CHILD_NOTES_DIR", "CODEX_THREAD_ID"),
)


def prepare(
    command: Sequence[str], env: Mapping[str, str], cwd: str, uid: str, paths: Paths
) -> tuple[list[str], dict[str, str]]:
    env = {name: value for name, value in env.items() if name not in _NESTING}
    if command and os.path.basename(command[0]) == "claude":
        command = _with_hooks(command, env, cwd, uid, paths)
    return list(command), env


def hook_command(uid: str, paths: Paths) -> str:
    # The shell's part keeps Claude from showing an error at every step once ccmux has been uninstalled.
    return shlex.join([sys.executable, "-P", "-m", "ccmux_server.hook", paths.socket, uid]) + " 2>/dev/null || true"


def _with_hooks(command: Sequence[str], env: Mapping[str, str], cwd: str, uid: str, paths: Paths) -> Sequence[str]:
    """Whatever stands in the way, the command runs as it was given: Claude names a fault in its settings itself."""
    arguments = parse("claude", command[1:])
    if has_subcommand("claude", arguments):
        return command
    # Claude reads only the last --settings, so the user's and ours must become one.
    theirs = [argument for argument in arguments if argument.option == "--settings"]
    source = value_of(theirs, "--settings") if theirs else "{}"
    if not source:
        return command
    path = f"{paths.state}/scratch/{uid}/settings.json"
    try:
        settings = _load(source, cwd)
        hook = {"type": "command", "command": hook_command(uid, paths), "timeout": 5}
        for event in hook_events(command[0], env, cwd):
            settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [hook]})
        write_atomically(path, json.dumps(settings).encode())
    except (OSError, ValueError, AttributeError, RecursionError):
        return command
    if not theirs:
        return [command[0], "--settings", path, *command[1:]]
    # Each stays in its place, where it may be what ends a list such as --add-dir's.
    words = (("--settings", path) if argument in theirs else argument.words for argument in arguments)
    return [command[0], *itertools.chain.from_iterable(words)]


def _load(source: str, cwd: str) -> Any:
    if source.lstrip().startswith("{"):
        return json.loads(source)
    path = os.path.join(cwd, source)
    if not os.path.isfile(path) or os.path.getsize(path) > limits.USER_FILE_BYTES:
        raise ValueError(path)
    with open(path, "rb") as file:
        return json.load(file)
