"""One run of an agent on a terminal: what it wrote, what was typed, and the labels that the scenario gave."""

import contextlib
import gzip
import io
import json
import os
import re
import time

from ccmux.formats.recording import RecordingWriter
from ccmux.terminal.keys import encode_keys
from tests.support.tty import Tty

KEY_GAP_S = 0.4
QUIET_S = 1.0
"""A screen whose text stays the same for this long has finished changing."""
MAX_CHANGING_S = 6


class Take(Tty):
    def __init__(self, argv, env, cwd, size):
        self.size, self.began, self.labels = size, time.monotonic(), []
        self._cast = io.BytesIO()
        self._writer = RecordingWriter(self._cast, *size, agent=None, now=0)
        self._shown, self._shown_at = "", 0.0
        super().__init__(argv, env, cwd, size)

    def now(self):
        return round(time.monotonic() - self.began, 4)

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.master, 65536):
                with self.changed:
                    self._writer.output(data, now := self.now())
                    answers = self.screen.feed(data).answers
                    if (text := self.screen.text()) != self._shown:
                        self._shown, self._shown_at = text, now
                    self.changed.notify_all()
                os.write(self.master, answers)

    def send(self, keys):
        with self.changed:
            # An agent that has asked for the kitty protocol may wait for ever for the rest of a plain Escape.
            keys = encode_keys(["Escape"], self.screen.modes).decode() if keys == "\x1b" else keys
            self._writer.input(keys.encode(), self.now())
        super().send(keys)

    def press(self, keys):
        for index, key in enumerate(keys):
            time.sleep(KEY_GAP_S if index else 0)
            self.send(key)

    def resize(self, cols, rows):
        with self.changed:
            self._writer.resize(cols, rows, self.now())
            super().resize(cols, rows)

    def label(self, accept, note, at=None):
        """From now on, the states in `accept` are right."""
        self.labels.append((self.now() if at is None else max(at, self.labels[-1][0]), set(accept.split()), note))

    def changing_to(self, accept):
        """The agent has been given a cause to change, and may show the old state or the new."""
        self.label(" ".join([*self.labels[-1][1], accept]), "changing over")

    def settle(self):
        """Waits for the screen's text to stop changing, and returns when it did."""
        start = self.now()
        while self.now() - (last := max(start, self._shown_at)) < QUIET_S and last - start < MAX_CHANGING_S:
            time.sleep(0.02)
        return last

    def save(self, stem, facts, private):
        """Writes `stem`.cast.gz and `stem`.truth.json, unless the recording holds one of the `private` texts."""
        with self.changed:
            cast = self._cast.getvalue()
        for text in private:
            assert not re.search(rf"(?<![\w/]){re.escape(text)}\b".encode(), cast), f"the recording holds {text!r}"
        ends = [*(at for at, _, _ in self.labels[1:]), self.now()]
        intervals = [
            {"from": at, "to": end, "accept": sorted(accept), "note": note}
            for (at, accept, note), end in zip(self.labels, ends, strict=True)
            if end > at
        ]
        head = json.dumps(facts | {"cols": self.size[0], "rows": self.size[1]})[:-1]
        rows = ",\n".join(map(json.dumps, intervals))
        stem.with_name(f"{stem.name}.truth.json").write_text(f'{head}, "intervals": [\n{rows}\n]}}\n')
        stem.with_name(f"{stem.name}.cast.gz").write_bytes(gzip.compress(cast, mtime=0))
