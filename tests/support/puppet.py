"""An agent whose state a test sets, and the shared status file."""

import base64
import json
import os
from pathlib import Path

from tests.support.mux import wait_for

_STATES = {"idle": "idle", "working": "active", "blocked": "awaiting_confirmation", "error": "error"}
_PROGRAM = 'while read -r line <&3; do case $line in exit*) $line;; *) printf "%b" "$line";; esac; done 3<>"$0"'


class Puppet:
    """It reports by OSC 7501. With `agent=None` it is a program that no rules cover."""

    def __init__(self, mux, name, agent="puppet", **options):
        rules = Path(mux.paths.rules[-1], "puppet.yaml")
        if not rules.exists():
            rules.parent.parent.mkdir(mode=0o700, exist_ok=True)
            rules.parent.mkdir(exist_ok=True)
            rules.write_text("name: puppet\nprocess_names: puppet\nidle_regex: '^puppet> $'\n")
        self._mux, self._pipe = mux, mux.root / f"{name}.pipe"
        os.mkfifo(self._pipe)
        self.uid = mux.info(mux.new("sh", "-c", _PROGRAM, self._pipe, name=name, agent=agent, **options)).uid

    @property
    def info(self):
        return self._mux.info(self.uid)

    def prints(self, text):
        """`text` may hold printf's escapes."""
        self._pipe.write_text(text + "\n")

    def says(self, state, message=""):
        self.prints(rf"\033]7501;state={state}:msg={base64.b64encode(message.encode()).decode()}\007")
        wait_for(lambda: self.info.state == _STATES[state] and (not message or self._shows(message)), lambda: self.info)

    def _shows(self, message):
        return self.info.description.startswith(message.partition("\x1b")[0].strip())

    def exits(self, code):
        self.prints(f"exit {code}")
        self._mux.wait(self.uid, "exited")


def share(mux, *entries):
    """Replaces the shared status file. An entry holds until it is replaced, unless it says otherwise."""
    path = Path(mux.paths.shared_status)
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({"tools": [{"ttl_ms": 0} | entry for entry in entries]}, default=str))
    draft.replace(path)
    return path
