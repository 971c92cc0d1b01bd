"""What the keeper holds for one session."""

from collections import deque

from ccmux_server.keeper.channel import Channel

JOURNAL_BYTES = 3 << 20
_ENTRY_BYTES = 1 << 16


class KeeperSession:
    """The record and the checkpoint are the server's, and the keeper never decodes them.

    The journal is what happened since the checkpoint: `output` that a server has seen, `missed` output that none
    has, and each `resize`.
    """

    def __init__(self, uid: str, pid: int | None, master: int | None, record: bytes) -> None:
        self.uid = uid
        self.pid = pid
        self.master = master
        self.record = record
        self.exit: dict[str, int | None] | None = None
        self.input = b""
        """What the program had yet to read when a server handed over."""
        self.dropped = 0
        self.journal_bytes = 0
        self._checkpoint = b""
        self._journal: deque[tuple[str, bytearray]] = deque()

    def checkpoint(self, blob: bytes) -> None:
        self._checkpoint = blob
        self._journal.clear()
        self.journal_bytes = 0

    def append(self, kind: str, data: bytes, *, lossless: bool = False) -> None:
        self.journal_bytes += len(data)
        last = self._journal[-1] if self._journal else None
        if kind != "resize" and last and last[0] == kind and len(last[1]) < _ENTRY_BYTES:
            last[1].extend(data)
        else:
            self._journal.append((kind, bytearray(data)))
        if not lossless:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        resize = None
        while self.journal_bytes > JOURNAL_BYTES:
            kind, data = entry = self._journal.popleft()
            self.journal_bytes -= len(data)
            if kind == "resize":
                resize = entry
            else:
                self.dropped += len(data)
        if resize:
            self._journal.appendleft(resize)
            self.journal_bytes += len(resize[1])

    def hand_over(self, server: Channel) -> None:
        server.send(
            "session", self.record, self.master, uid=self.uid, pid=self.pid, exit=self.exit, dropped=self.dropped
        )
        server.send("journal", self._checkpoint, uid=self.uid, kind="checkpoint")
        for kind, data in self._journal:
            server.send("journal", bytes(data), uid=self.uid, kind=kind)
        if self.input:
            server.send("journal", self.input, uid=self.uid, kind="input")
        self.dropped = 0
