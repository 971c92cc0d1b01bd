"""The longest that others must wait while the server does something slow for one client."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.measures import echoes
from tests.support.mux import wait_for
from tests.support.repository import make_repository
from tests.support.transcripts import append, reply, tool_result

_CONVERSATION = "11111111-2222-4333-8444-555555555555"


def _longest_stall_ms(mux, work):
    """The slowest answer to a request that needs nothing but the loop, asked every 2 ms."""
    connection, times = mux.connect(), []
    with connection.makefile() as replies, ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not working.done():
            began = time.perf_counter()
            connection.sendall(b'{"type":"get_health"}\n')
            replies.readline()
            times.append((time.perf_counter() - began) * 1000)
            time.sleep(0.002)
    working.result()
    return max(times)


def _slowest_echo_ms(subject, work):
    """The slowest echo in another session, to which a key is sent every 2 ms."""
    subject.new("echo", "sh", "-c", "stty raw -echo; echo ready; exec cat")
    terminal = subject.attach("echo")
    terminal.until(b"ready")
    terminal.drain(1)
    with ThreadPoolExecutor() as pool:
        working, times = pool.submit(work), []
        while not working.done():
            times += echoes(terminal, 6, pause=0.002)
    working.result()
    return max(times)


def _large_diff(mux):
    repository = make_repository(mux.root / "large")
    mux.new("cat", name="large", cwd=repository, worktree="large")
    Path(mux.info("large").worktree, "notes.txt").write_text("größer als 漢字 und mehr\n" * 1_000_000)

    def print_it():
        assert mux.background("diff", "large", stdout=subprocess.DEVNULL).wait() == 0

    return print_it


def _slow_hook(mux):
    repository = make_repository(mux.root / "hooked")
    hook = repository / ".git/hooks/post-checkout"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nsleep 6\n")
    hook.chmod(0o700)
    return lambda: mux.run("new", "-d", "--worktree", "hooked", "cat", cwd=repository)


def _long_transcript(mux):
    """A program named `claude` whose registration names a conversation of 200 MB."""
    folder = "".join(each if each.isalnum() else "-" for each in str(mux.folder))
    transcript, replies = mux.home / f".claude/projects/{folder}/{_CONVERSATION}.jsonl", 0
    while not replies or os.path.getsize(transcript) < 200e6:
        for number in range(replies, replies := replies + 1000):
            append(transcript, reply(f"m{number}", "word " * 200, tokens=(1, 0, 0, 0)), tool_result(stdout="x" * 9000))
    (mux.home / ".claude/sessions").mkdir()
    registration = f'{{"sessionId": "{_CONVERSATION}", "cwd": "{mux.folder}"}}'
    mux.script("claude", f"echo '{registration}' >~/.claude/sessions/$$.json; cat")

    def read_it():
        name = mux.new("claude")
        wait_for(lambda: (usage := mux.info(name).usage) and usage.input_tokens == replies, lambda: mux.info(name), 60)

    return read_it


def _search(mux):
    """Five full histories, and the conversation above."""
    for _ in range(5):
        mux.expect(mux.shell(f"seq -f '%g {'word ' * 15}' 10000; echo end; cat"), "^end")
    return lambda: mux.client.search(r"nowhere\d+")


def stalls(subject):
    figures = {"stall, diff": _slowest_echo_ms(subject, _large_diff(subject.mux))}
    loads = {"stall, hook": _slow_hook, "stall, transcript": _long_transcript, "stall, search": _search}
    return figures | {row: _longest_stall_ms(subject.mux, prepare(subject.mux)) for row, prepare in loads.items()}
