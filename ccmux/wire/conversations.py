"""Messages that list the conversations that agents have stored, and go on with one."""

from msgspec import Struct

from ccmux.base.message import Message, Request
from ccmux.terminal.colours import Colours
from ccmux.wire.sessions import SessionReply


class ConversationInfo(Struct, frozen=True, kw_only=True):
    """`title` is one line, and `updated_at` is Unix time. `session` names the session that has it, running or ended."""

    id: str
    agent: str
    cwd: str
    title: str
    updated_at: float
    session: str | None = None


class ConversationList(Message, tag="conversations", frozen=True, kw_only=True):
    """The newest comes first. `problems` name the files that are damaged or cannot be read."""

    conversations: tuple[ConversationInfo, ...]
    problems: tuple[str, ...] = ()


class ListConversations(Request[ConversationList], frozen=True, kw_only=True):
    """Asks for those of all agents, or of one. With `here`, only for those of `cwd`'s project and its worktrees.

    `env` says where the agents keep their files.
    """

    repeatable = True

    cwd: str | None = None
    here: bool = False
    agent: str | None = None
    env: dict[str, str] | None = None


class ImportConversation(Request[SessionReply], frozen=True, kw_only=True):
    """Goes on with a stored conversation in a new session, in the conversation's own folder.

    `id` may be a prefix that no other id has. `command` starts the agent, and is by default the agent's name. `cwd` is
    the caller's folder, and the other fields are as in `new`.
    """

    id: str
    name: str | None = None
    command: tuple[str, ...] = ()
    cwd: str | None = None
    env: dict[str, str] | None = None
    umask: int = 0o022
    size: tuple[int, int] | None = None
    colours: Colours | None = None
