"""OSC 7501, by which any program can say what it is doing."""

import base64

from ccmux.detect.reading import SAYS_SO, Dialog, Reading
from ccmux.states import State
from ccmux.text import one_line

LONGEST_REPORT = 4096
LONGEST_MESSAGE = 200
_STATES = {
    "idle": State.IDLE,
    "done": State.IDLE,
    "working": State.ACTIVE,
    "blocked": State.AWAITING_CONFIRMATION,
    "error": State.ERROR,
}


def status_reading(payload: str) -> Reading | None:
    """What a report says of the program itself; None for a child's record, `clear` or nonsense."""
    pairs = _pairs(payload)
    state = _STATES.get(pairs.get("state", ""))
    if state is None or pairs.get("id"):
        return None
    message = _decoded(pairs.get("msg", ""))
    dialog = None
    if state is State.AWAITING_CONFIRMATION:
        kind = pairs.get("kind", "")
        dialog = Dialog(kind=kind if kind in ("permission", "question") else "other", question=message)
    return Reading(
        state=state,
        description=one_line(message, LONGEST_MESSAGE),
        confidence=SAYS_SO,
        source="status",
        why=f"OSC 7501 says {pairs['state']}",
        dialog=dialog,
    )


def clears(payload: str) -> bool:
    """Whether a report withdraws what the program said of itself."""
    pairs = _pairs(payload)
    return pairs.get("state") == "clear" and not pairs.get("id")


def _pairs(payload: str) -> dict[str, str]:
    if len(payload) > LONGEST_REPORT:
        return {}
    pairs = (pair.partition("=") for pair in payload.split(":"))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _decoded(text: str) -> str:
    try:
        return one_line(base64.b64decode(text + "=" * (-len(text) % 4), validate=True).decode(errors="replace"))
    except ValueError:
        return ""
