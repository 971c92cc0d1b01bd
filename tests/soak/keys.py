"""Types into an attached session while its terminal changes hands, and while the server is killed."""

import contextlib
import os
import random
import threading

from tests.support.mux import wait_for

_PROGRAM = r"stty raw -echo; printf '\033[?1049h\033[?2004hready'; exec tee {}"
_PREFIX = b"\x1c"


class Typist:
    """`wanted` is what the program must get."""

    def __init__(self, mux, seed):
        self.mux, self.chance, self.file = mux, random.Random(seed), mux.root / "keys"
        self.wanted, self.loans, self._count, self._name = b"", 0, 0, "a"
        mux.shell(_PROGRAM.format(self.file), name="a")
        self.attach()

    def attach(self):
        self.tty = self.mux.tty("attach", self._name)
        self.tty.until(lambda: self.tty.screen.modes.alternate and "ready" in self.tty.screen.text())

    def is_lent(self):
        for fd in os.scandir(f"/proc/{self.mux.health().pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(fd.path) == os.ttyname(self.tty.slave):
                    return True
        return False

    def wait_until_lent(self):
        wait_for(self.is_lent, "the server to hold the terminal")
        self.loans += 1

    def type_something(self):
        self._count += 1
        word = b"w%d " % self._count
        pasted = b"\x1b[200~%b\x1cd\x1b[201~" % (word * self.chance.choice([1, 900]))
        sent, meant = self.chance.choice(
            [
                *[(word, word)] * 4,
                (word + _PREFIX * 2 + word, word + _PREFIX + word),
                (b"\x1b[92;5u\x1b[92;5u", b"\x1b[92;5u"),
                (b"\x1b[A" + word, b"\x1b[A" + word),
                ("é日".encode(), "é日".encode()),
                (pasted, pasted),
            ]
        )
        self.wanted += meant
        self.tty.send(sent)

    def resize(self):
        self.tty.resize(self.chance.randint(60, 100), 24)

    def rename(self):
        """The client then writes a new title."""
        self._name = self.mux.client.rename(self._name, f"a{self._count}").name

    def check(self):
        self.tty.send(last := b"last%d." % self._count)
        self.wanted += last
        wait_for(lambda: last in self.file.read_bytes(), lambda: f"{last} after {self.file.read_bytes()[-80:]}")
        assert self.file.read_bytes() == self.wanted


def typing_under_kills(mux, kills, seed):
    """A key that the server has read just as it is killed is lost with it. No other may be, and none may be doubled."""
    typist, done, sent = Typist(mux, seed), threading.Event(), []
    tty = typist.tty

    def keep_typing():
        while not done.wait(0.004):
            sent.append(f"k{len(sent)}")
            tty.send(f"{sent[-1]} ")

    (thread := threading.Thread(target=keep_typing)).start()
    try:
        for _ in range(kills):
            typist.wait_until_lent()
            done.wait(typist.chance.uniform(0, 0.05))
            mux.crash_server()
            newest = f"k{len(sent) + 5} ".encode()
            wait_for(lambda newest=newest: newest in tty.output[-20_000:] or newest in typist.file.read_bytes())
    finally:
        done.set()
        thread.join()
    tty.send("end")
    tty.expect("e\n?n\n?d")
    got = typist.file.read_text().split()[:-1]
    assert got == sorted(set(got), key=lambda word: int(word[1:])), "a key was doubled or reordered"
    assert len(sent) - len(got) <= kills, f"{len(sent) - len(got)} keys were lost"
    tty.send(_PREFIX + b"d")
    assert tty.wait() == 0 and tty.settings() == tty.first_settings and not tty.screen.modes.alternate
    return f"{kills} kills while {len(sent)} words were typed: {len(sent) - len(got)} lost, and the terminal restored"
