"""The `report` command."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click
from msgspec.structs import asdict

from ccmux.base.text import counted, one_line
from ccmux.wire.task_reports import MAX_PERIOD_DAYS, ReportedTask
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import json_option, server_pool
from ccmux_client.commands.printing import coloured, in_colour, print_json, print_line, warn
from ccmux_client.model.report import headline, sections, short_text, task_facts, task_word
from ccmux_client.model.task_table import like_session_state

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([smhdw])")
_MAX_LINES = {"answer": 20, "output": 6}


class Period(click.ParamType[float]):
    """A length such as `1h30m`, or the date and time at which the period begins. It gives seconds."""

    name = "period"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        if text and not _PART.sub("", text):
            seconds = sum(float(number) * _UNITS_S[unit] for number, unit in _PART.findall(text))
        else:
            try:
                seconds = time.time() - datetime.fromisoformat(text).timestamp()
            except (ValueError, OverflowError):
                self.fail(
                    f"{one_line(text, 40)!r} is not a period such as 90m, 12h or 3d, or a time such as 2027-01-31T18:00"
                )
        if not 0 < seconds <= MAX_PERIOD_DAYS * _UNITS_S["d"]:
            self.fail(f"the period must begin in the past, and at most {MAX_PERIOD_DAYS} days ago")
        return seconds


@click.command()
@click.option("--since", type=Period(), default="12h", show_default=True, help="Such as 90m or 3d, or a date and time.")
@json_option
def report(since: float, as_json: bool) -> None:
    """Say what tasks have done, with what needs you first.

    Tasks that have yet to end are listed whatever their age, and so are failures that you have not seen to.
    """
    found = PooledClient(server_pool()).report(since)
    if as_json:
        print_json(asdict(found))
    else:
        lines = headline(found)
        for heading, tasks in sections(found).items():
            lines += ["", in_colour(heading, "1;4")]
            lines += [line for task in tasks for line in ("", *_task_lines(task, found.until))]
        print_line("\n".join(lines))
    warn(found.problems)


def _task_lines(task: ReportedTask, now: float) -> Iterator[str]:
    word = coloured(task_word(task), like_session_state(task))
    yield f"{in_colour(f'task {task.id}', '1')}  {word}  {one_line(task.title)}"
    for fact in task_facts(task, now):
        label = in_colour(f"  {fact.label:11}", "2")
        shown, left_out = short_text(fact, _MAX_LINES.get(fact.kind, 1))
        # The bar keeps an agent's lines from passing for the report's own.
        rows = [in_colour(fact.text, "33" * (fact.kind == "warning"))] * bool(fact.text)
        rows += [f"│ {line}".rstrip() for line in shown]
        rows += [f"… and {counted(left_out, 'more line')}; --json has all"] * bool(left_out)
        yield from (f"{' ' * 13 if number else label}{row}" for number, row in enumerate(rows))
