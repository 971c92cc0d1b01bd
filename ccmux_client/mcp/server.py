"""Serves the tools on standard input and output."""

import functools
import os
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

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
from ccmux_client.mcp.review import McpReviewTools
from ccmux_client.mcp.tasks import McpTaskTools
from ccmux_client.mcp.tools import McpTools
from ccmux_client.mcp.worktrees import McpWorktreeTools
from ccmux_client.model.agents import known_agents
from ccmux_client.model.remedies import worded

_INSTRUCTIONS = (
    "Runs other coding agents in terminal sessions, which the user can watch and step into. Call start_agent, then"
    " send_prompt for the answer. For several at once, send each with wait=false, then call wait_for_answer for each."
    " Call stop_agent when you are done with one."
)


def read_policy() -> Policy:
    """Read once, so that an agent which edits the config does not widen its own rights."""
    return Policy(load_config(Paths()).mcp, dict(sorted(known_agents().items())), os.environ.get("CCMUX_SESSION"))


class _Tool(NamedTuple):
    """The function's name, docstring and parameters are what the calling model reads."""

    function: Callable[..., Awaitable[Any]]
    read_only: bool = False
    offered: bool = True


def _tools(client: AsyncClient, policy: Policy) -> list[_Tool]:
    sessions, tasks, worktrees = (
        McpTools(client, policy),
        McpTaskTools(client, policy),
        McpWorktreeTools(client, policy),
    )
    reviews, allows = McpReviewTools(client, policy), policy.settings
    return [
        _Tool(sessions.start_agent),
        _Tool(sessions.fork_agent),
        _Tool(sessions.send_prompt),
        _Tool(sessions.interrupt_agent),
        _Tool(sessions.stop_agent),
        _Tool(tasks.add_task),
        _Tool(tasks.cancel_task),
        _Tool(reviews.add_comment),
        _Tool(reviews.remove_comments),
        _Tool(reviews.send_comments),
        _Tool(sessions.list_conversations, read_only=True, offered=allows.all_sessions),
        _Tool(sessions.import_conversation, offered=allows.all_sessions),
        _Tool(tasks.accept_task, offered=allows.any_command),
        _Tool(worktrees.merge_worktree, offered=allows.any_command),
        _Tool(worktrees.open_pull_request, offered=allows.any_command),
        _Tool(worktrees.sync_worktree, offered=allows.any_command),
        _Tool(worktrees.undo_turn, offered=allows.any_command),
        _Tool(sessions.answer_confirmation, offered=allows.answer_confirmations),
        _Tool(sessions.press_keys, offered=allows.answer_confirmations),
        _Tool(sessions.wait_for_answer, read_only=True),
        _Tool(sessions.read_request, read_only=True),
        _Tool(sessions.read_screen, read_only=True),
        _Tool(sessions.list_sessions, read_only=True),
        _Tool(tasks.wait_for_task, read_only=True),
        _Tool(tasks.list_tasks, read_only=True),
        _Tool(tasks.report_tasks, read_only=True),
        _Tool(worktrees.list_worktrees, read_only=True),
        _Tool(worktrees.list_turns, read_only=True),
        _Tool(worktrees.show_changes, read_only=True),
        _Tool(reviews.show_review, read_only=True),
        _Tool(reviews.read_reviewed_file, read_only=True),
        _Tool(reviews.list_comments, read_only=True),
    ]


async def serve(policy: Policy, host: str | None) -> None:
    server: MCPServer[Any] = MCPServer(
        "ccmux", instructions=_INSTRUCTIONS, version=ccmux.__version__, log_level="WARNING"
    )
    async with AsyncClient(host=host) as client:
        for tool in _tools(client, policy):
            if tool.offered:
                server.add_tool(
                    _with_tool_errors(tool.function),
                    description=" ".join((tool.function.__doc__ or "").split()),
                    annotations=ToolAnnotations(read_only_hint=tool.read_only),
                )
        await server.run_stdio_async()


def _with_tool_errors(tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """The SDK hides the text of any other exception from the model."""

    @functools.wraps(tool)
    async def call(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except CcmuxError as error:
            raise ToolError(one_line(worded(error, "mcp"))) from None

    return call
