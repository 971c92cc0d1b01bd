"""How each agent is typed into, and how an answer is found on its screen."""

from functools import cache
from importlib.resources import files
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ccmux.detect.pattern import Pattern, dec_hook


class Driving(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How the agent is typed into, and how an answer is found on its screen."""

    interrupt: tuple[str, ...] = ("Escape",)
    clear_line: tuple[str, ...] = ("C-e", "C-u", "BSpace", "Delete")
    repeat_enter: bool = True
    dialog_delay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    echo: Pattern | None = None
    not_answer: Pattern | None = Pattern(r"^ *[^\w\s]{8,}\Z")


@cache
def built_in_habits() -> dict[str, Driving]:
    text = files(__package__).joinpath("habits.yaml").read_bytes()
    return msgspec.yaml.decode(text, type=dict[str, Driving], dec_hook=dec_hook)
