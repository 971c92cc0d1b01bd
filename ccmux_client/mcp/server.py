"""Serves the tools on standard input and output."""

import functools
import os
from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

import ccmux
from ccmux.base.paths import Paths
from ccmux.base.text import one_line
from ccmux.config.settings import load_config
from ccmux.errors import CcmuxError
from ccmux_client.async_client import AsyncClient
from ccmux_client.mcp.policy import Policy
from ccmux_client.mcp.tasks import McpTaskTools
from ccmux_client.mcp.tools import McpTools
from ccmux_client.mcp.worktrees import McpWorktreeTools
from ccmux_client.model.agents import known_agents

_INSTRUCTIONS = (
    "Runs other coding agents in terminal sessions, which the user can watch and step into. Call start_agent, then"
    " send_prompt for the answer. For several at once, send each with wait=false, then call wait_for_answer for each."
    " Call stop_agent when you are done with one."
)


def read_policy() -> Policy:
    """Read once, so that an agent which edits the config does not widen its own rights."""
    return Policy(load_config(Paths()).mcp, dict(sorted(known_agents().items())), os.environ.get("CCMUX_SESSION"))


async def serve(policy: Policy, host: str | None) -> None:
    server: MCPServer[Any] = MCPServer(
        "ccmux", instructions=_INSTRUCTIONS, version=ccmux.__version__, log_level="WARNING"
    )
    async with AsyncClient(host=host) as client:
        tools = McpTools(client, policy)
        read_only: list[Callable[..., Awaitable[Any]]] = [tools.wait_for_answer, tools.read_screen, tools.list_sessions]
        acting: list[Callable[..., Awaitable[Any]]] = [
            tools.start_agent,
            tools.send_prompt,
            tools.interrupt_agent,
            tools.stop_agent,
        ]
        tasks = McpTaskTools(client, policy)
        read_only += [tasks.wait_for_task, tasks.list_tasks]
        acting += [tasks.add_task, tasks.cancel_task]
        worktrees = McpWorktreeTools(client, policy)
        read_only += [worktrees.list_worktrees, worktrees.list_turns, worktrees.show_changes]
        if policy.settings.any_command:
            acting += [worktrees.merge_worktree, worktrees.undo_turn]
        if policy.settings.answer_confirmations:
            acting += [tools.answer_confirmation, tools.press_keys]
        for tool in (*acting, *read_only):
            server.add_tool(
                _with_tool_errors(tool),
                description=" ".join((tool.__doc__ or "").split()),
                annotations=ToolAnnotations(read_only_hint=tool in read_only),
            )
        await server.run_stdio_async()


def _with_tool_errors(tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """The SDK hides the text of any other exception from the model."""

    @functools.wraps(tool)
    async def call(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except CcmuxError as error:
            raise ToolError(one_line(str(error))) from None

    return call
