"""Messages on an attached connection."""

from ccmux.base.message import Message, Request
from ccmux.events import SessionInfo
from ccmux.terminal.colours import Colours
from ccmux.terminal.outer import OuterState


class Attached(Message, frozen=True, kw_only=True):
    """What follows on the connection is this session's. `panes` says that this server knows `attach_pane`.

    If it `borrows`, the client may send `lend_terminal`.
    """

    info: SessionInfo
    panes: bool = False
    borrows: bool = False


class Attach(Request[Attached], frozen=True, kw_only=True):
    """Shows a session, by default the last used, on a terminal of this size. Sent again, it switches sessions.

    `inside` is the uid of the session that the client itself runs in. With `started`, a session that has already
    ended counts as having ended while attached: this client has just started it, or is reconnecting to it.
    """

    session: str | None = None
    cols: int
    rows: int
    read_only: bool = False
    history: bool = False
    colours: Colours | None = None
    ssh_auth_sock: str | None = None
    inside: str | None = None
    started: bool = False


class AttachPane(Attach, frozen=True, kw_only=True):
    """As `attach`, for a client that draws the session in a part of its terminal: it gets `pane_screen`s.

    Each of the two may follow the other on one connection. `watching` is as in `set_watching`.
    """

    watching: bool = True


class SetWatching(Message, frozen=True, kw_only=True):
    """Says whether the user is looking at the attached session. While nobody is, it raises alerts."""

    watching: bool


class PaneScreen(Message, frozen=True, kw_only=True):
    """What a pane shows. A null row is as in the last `pane_screen`.

    A row is runs of text, SGR sequences and links, each after the column that it starts in. They were cut to `cols`
    columns. `modes` are the DEC modes that are on, and `effects` the bells, clipboard writes and notifications since
    the last one.
    """

    rows: tuple[tuple[tuple[int, str], ...] | None, ...]
    cursor: tuple[int, int]
    cols: int = 0
    cursor_shape: int = 0
    modes: tuple[int, ...] = ()
    alternate: bool = False
    application_keypad: bool = False
    modify_other_keys: int = 0
    kitty_flags: int = 0
    effects: bytes = b""


class Input(Message, frozen=True, kw_only=True):
    """Bytes from the client's terminal."""

    data: bytes


class Resize(Message, frozen=True, kw_only=True):
    """The client's terminal has a new size."""

    cols: int
    rows: int


class Output(Message, frozen=True, kw_only=True):
    """Bytes for the client's terminal. Before `fresh` ones, the client turns off every mode that it was sent."""

    data: bytes
    fresh: bool = False


class Title(Message, frozen=True, kw_only=True):
    """The program's window title."""

    text: str


class Notice(Message, frozen=True, kw_only=True):
    """A line for the user about the server, such as a full disk."""

    text: str


class Ended(Message, frozen=True, kw_only=True):
    """The session's program has ended, and all its output has been sent."""

    info: SessionInfo


class LendTerminal(Message, frozen=True, kw_only=True):
    """The client has stopped reading its terminal, which the server is to open at `path`. `device` has its `st_dev` and
    its `st_rdev`.

    Input goes back to the client if it holds the `prefix`, or an escape sequence and one of the `marks`. `line_modes`
    and `line_keys` are the termios settings to restore if the client dies.
    """

    path: str
    device: tuple[int, int]
    prefix: bytes
    marks: tuple[bytes, ...] = ()
    kitty_keyboard: bool = False
    inside_tmux: bool = False
    line_modes: tuple[int, int, int, int, int, int]
    line_keys: bytes
    state: OuterState = OuterState()


class TerminalTaken(Message, frozen=True, kw_only=True):
    """The server reads the terminal, and holds further output back until `output_written`."""


class OutputWritten(Message, frozen=True, kw_only=True):
    """The client has written all output from before `terminal_taken`, which has left the terminal in this `state`."""

    state: OuterState


class TerminalChanged(Message, frozen=True, kw_only=True):
    """The server is about to put the terminal in this `state`."""

    state: OuterState


class RecallTerminal(Message, frozen=True, kw_only=True):
    """The client needs its terminal. Unless the server has just returned that, it answers `terminal_returned`."""


class TerminalReturned(Message, frozen=True, kw_only=True):
    """The server no longer has the terminal, or has `refused` it.

    `unread` are keys that the program has not had, and `unwritten` is the rest of what the server had begun to write.
    """

    unread: bytes = b""
    unwritten: bytes = b""
    refused: bool = False
