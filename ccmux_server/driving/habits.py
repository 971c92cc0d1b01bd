from msgspec import Struct

from ccmux.detect.pattern import Pattern


class Driving(Struct, frozen=True, kw_only=True):
    """How to type into the agent, and how to find an answer on its screen."""

    interrupt: tuple[str, ...] = ("Escape",)
    clear_line: tuple[str, ...] = ("C-e", "C-u", "BSpace", "Delete")
    repeat_enter: bool = True
    dialog_delay: float = 0.0
    echo: Pattern | None = None
    not_answer: Pattern | None = None


HABITS = {
    "claude": Driving(
        dialog_delay=0.8,
        echo=Pattern(r"^[❯>!] .*(?:\n+  (?!⎿).*)*"),
        not_answer=Pattern(r"^[●⏺]|^  ⎿|^[✻✳✶✽✢*] \S+ for \d.*(?:\n(?: .*)?)*(?=^─{8})|^ {20}.*\n(?=─{8})|^─{8}.*"),
    ),
    "codex": Driving(echo=Pattern(r"^› .*(?:\n  .*)*"), not_answer=Pattern(r"^•|^  Worked for .*|^─{8}.*")),
    "aider": Driving(
        interrupt=("C-c",),
        repeat_enter=False,
        echo=Pattern(r"(?:^(?:[a-z-]+(?: multi)?)?>(?: .*)?\n)+"),
        not_answer=Pattern(r"^Tokens: [\d.]+k? sent, .*|^─{8,}(?:\n.+)*\Z"),
    ),
}
