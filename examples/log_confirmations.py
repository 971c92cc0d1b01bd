"""Prints a line of JSON for every confirmation that any agent asks for, until the server stops.

python examples/log_confirmations.py >> confirmations.jsonl
"""

import json
import sys

from ccmux.errors import CcmuxError
from ccmux.events import Confirmation, Snapshot, StateChanged
from ccmux_client import Client


def main() -> None:
    logged: dict[str, str] = {}

    def log(at: float, session: str, uid: str, asked: Confirmation | None) -> None:
        # One dialog can be in several events, as more becomes known of it.
        if asked and logged.get(uid) != asked.id:
            logged[uid] = asked.id
            entry = {"at": at, "session": session, "id": asked.id, "kind": asked.kind}
            print(json.dumps(entry | {"subject": asked.subject or asked.question}), flush=True)

    with Client() as client:
        for event in client.events():
            match event:
                case Snapshot():
                    for info in event.sessions:
                        log(info.state_since, info.name, info.uid, info.confirmation)
                case StateChanged():
                    log(event.at, event.session, event.uid, event.confirmation)


if __name__ == "__main__":
    try:
        main()
    except CcmuxError as error:
        sys.exit(str(error))
