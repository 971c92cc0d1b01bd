"""What is read, once, from an agent's process."""

import os
from typing import NamedTuple

import psutil

from ccmux_server.agents.common.record import CONFIG_VARIABLES


class AgentProcess(NamedTuple):
    pid: int
    started: float
    argv: tuple[str, ...]
    cwd: str
    home: str
    config_dir: str | None


def inspect(agent: str, pid: int | None) -> AgentProcess | None:
    if pid is None:
        return None
    try:
        process = psutil.Process(pid)
        env, argv, cwd, started = process.environ(), process.cmdline(), process.cwd(), process.create_time()
    except (OSError, ValueError, psutil.Error):
        return None
    while argv and not argv[-1]:
        argv.pop()  # A program that sets its title pads it with empty words.
    config_dir = env.get(CONFIG_VARIABLES.get(agent, ""))
    home = env.get("HOME") or os.path.expanduser("~")
    return AgentProcess(pid, started, tuple(argv), cwd, home, os.path.join(cwd, config_dir) if config_dir else None)
