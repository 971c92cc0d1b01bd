"""Runs a forge's command-line tool, with the user's environment and a deadline, and in no checkout."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import trio

from ccmux.base import limits
from ccmux.errors import CcmuxError
from ccmux_server.git.process import run_process

_TIMEOUT_S = 60
MAX_OUTPUT_BYTES = 32 * limits.MIB


class ToolOutput(NamedTuple):
    code: int
    stdout: bytes
    stderr: str


async def run_tool(tool: str, host: str, env: Mapping[str, str], *arguments: str, stdin: bytes = b"") -> ToolOutput:
    """Anybody's text goes in `stdin`, since an argument could be taken for an option or for the name of a file.

    Reading stops just after `MAX_OUTPUT_BYTES`.
    """
    env = {**env, "PATH": os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env))), "NO_COLOR": "1"}
    try:
        with trio.fail_after(_TIMEOUT_S):
            done = await run_process(
                [tool, *arguments], env, stdin, cwd="/", ends_with_server=True, max_stdout_bytes=MAX_OUTPUT_BYTES
            )
    except trio.TooSlowError:
        cause = f"{host} has not answered `{tool}` in {_TIMEOUT_S} s"
        raise CcmuxError(cause, "forge_unreachable", host=host, tool=tool) from None
    if done.code == 127:
        raise CcmuxError(f"`{tool}` is not installed, or not on PATH; install it, and log in to {host} with it")
    return ToolOutput(done.code, b"".join(done.stdout), done.stderr)
