"""Runs the demo: the dashboard or, with no terminal, the events."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

from ccmux.errors import CcmuxError
from ccmux.events import Snapshot, StateChanged
from ccmux.states import State
from ccmux_client.client import Client
from ccmux_client.dashboard.run import has_terminal, run_dashboard
from ccmux_client.demo.stage import own_variables
from ccmux_client.printing import print_event, print_line

_NARRATED = "rounding"
_LONGEST_NARRATION = 60.0


@contextlib.contextmanager
def staged() -> Iterator[dict[str, str]]:
    """Yields the variables that lead to the demo's server."""
    command = [sys.executable, "-P", "-m", "ccmux_client.demo.stage"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd="/", start_new_session=True) as stage:
        assert stage.stdout
        said = os.fsdecode(stage.stdout.readline()).rstrip("\n")
        if not said.startswith("ready "):
            raise CcmuxError(f"the demo cannot start: {said or 'see above'}")
        yield own_variables(said.removeprefix("ready "))


def run_demo() -> int:
    with staged() as variables:
        for name in [name for name in os.environ if name.startswith("XDG_") or name == "CCMUX_SESSION"]:
            del os.environ[name]
        os.environ.update(variables)
        if has_terminal():
            code = run_dashboard(None, demo=True)
            print_line("Those were recordings. To run an agent of your own: ccmux new claude")
            return code
        _narrate()
    return 0


def _narrate() -> None:
    """Prints events until one recording has been through its turn, whose request it approves."""
    print_line(
        "These are recordings of agents, played through a real ccmux server. On a terminal, this is a dashboard."
    )
    with Client() as client:
        limit = threading.Timer(_LONGEST_NARRATION, client.close)
        limit.daemon = True
        limit.start()
        approved = False
        for event in client.events():
            if isinstance(event, Snapshot | StateChanged):
                print_event(event, json=False)
            if isinstance(event, StateChanged) and event.session == _NARRATED:
                if approved and event.state is State.IDLE:
                    return
                if not approved and event.confirmation and event.confirmation.options:
                    print_line(f"$ ccmux approve {_NARRATED}")
                    client.approve(event.uid, id=event.confirmation.id)
                    approved = True
    raise CcmuxError("the recordings did not get through a turn; run `ccmux doctor`")
