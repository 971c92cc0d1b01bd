"""Gives one task to three agents at once, and prints their answers.

python examples/fan_out.py "Find one bug in calc.py" claude codex gemini
"""

import shlex
import sys

import trio

from ccmux.errors import CcmuxError
from ccmux_client import AsyncClient


async def ask(client: AsyncClient, command: str, task: str) -> str:
    session = await client.new(shlex.split(command))
    try:
        turn = await client.send(session.uid, task, wait=True, timeout=600)
    except CcmuxError as error:
        # The session stays, so that you can attach to it and see.
        return f"No answer: {error}"
    await client.kill(session.uid)
    return turn.answer


async def main(task: str, commands: list[str]) -> None:
    answers = [""] * len(commands)

    async def collect(index: int) -> None:
        try:
            answers[index] = await ask(client, commands[index], task)
        except CcmuxError as error:
            answers[index] = f"Not started: {error}"

    async with AsyncClient() as client, trio.open_nursery() as nursery:
        for index in range(len(commands)):
            nursery.start_soon(collect, index)
    for command, answer in zip(commands, answers, strict=True):
        print(f"## {command}\n\n{answer}\n")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: fan_out.py TASK [COMMAND...]")
    trio.run(main, sys.argv[1], sys.argv[2:] or ["claude"] * 3)
