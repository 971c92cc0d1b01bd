"""The stated limits; `docs/limits.md` says what happens at each."""

from ccmux.errors import CcmuxError

MIB = 1 << 20

REQUEST_BYTES = 4 * MIB
REQUEST_DEPTH = 64
REPLY_BYTES = 512 * MIB
MAX_SENT_IDS = 1000
MAX_SESSIONS = 500
ENDED_SESSION_DAYS = 30
MAX_CLIENTS = 256
MAX_PANES = 16
CLIENT_BACKLOG_BYTES = 1 * MIB
INPUT_BACKLOG_BYTES = 4 * MIB
SEQUENCE_BYTES = 1 * MIB
USER_FILE_BYTES = 1 * MIB
NAME_LENGTH = 64
LOG_ENTRIES = 20_000
LOG_CHARACTERS = 4_000_000
LOG_ENTRY_CHARACTERS = 200_000
SCREEN_SIDE = 1000
DEFAULT_SIZE = (120, 36)


def check_size(cols: int, rows: int) -> None:
    if not (1 <= cols <= SCREEN_SIDE and 1 <= rows <= SCREEN_SIDE):
        raise CcmuxError(f"size {cols}x{rows} is out of range; use 1x1 to {SCREEN_SIDE}x{SCREEN_SIDE}")
