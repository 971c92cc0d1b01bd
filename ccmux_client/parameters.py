"""Arguments and options that several commands share."""

import contextlib
import re
from typing import TYPE_CHECKING, Any

import click

from ccmux.base import limits
from ccmux.base.text import to_wire
from ccmux.errors import CcmuxError
from ccmux_client.client import Client

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class SessionName(click.ParamType[str]):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return to_wire(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        with contextlib.suppress(CcmuxError), Client(host=ctx.find_root().params.get("host")) as client:
            found = [info for info in client.ls() if info.name.startswith(incomplete)]
            return [CompletionItem(info.name, help=info.state.value) for info in found]
        return []


class Size(click.ParamType[tuple[int, int]]):
    name = "colsxrows"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        if not (found := re.fullmatch(r"([0-9]{1,9})[xX×]([0-9]{1,9})", value.strip())):
            self.fail(f"{value!r} is not a size such as 120x36")
        try:
            limits.check_size(int(found[1]), int(found[2]))
        except CcmuxError as error:
            self.fail(str(error))
        return int(found[1]), int(found[2])


session_argument = click.argument("name", type=SessionName())
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
timeout_option = click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Give up after this long, with exit code 124."
)
