"""The soak runs of sessions. Each checks its own result, and returns a line that reports it."""

import contextlib
import json
import os
import random
import signal
import time
from collections import defaultdict
from itertools import pairwise

import psutil

from ccmux.errors import CcmuxError
from tests.support.mux import is_running, wait_for

SESSIONS, SUBSCRIBERS = 20, 5

# Prints numbered lines, and goes through its states until it is sent a line.
BUSY = r"""
import os, random, select, sys
chance, number = random.Random(sys.argv[1]), 0
while not select.select([0], [], [], chance.uniform(0.02, 0.2))[0]:
    number += 1
    state = chance.choice(["working", "blocked", "idle", "error"]) if chance.random() < 0.3 else None
    os.write(1, f"line {number} {'.' * chance.randrange(90)}\n".encode())
    if state:
        os.write(1, f"\x1b]7501;state={state}\x1b\\".encode())
os.write(1, f"last {number}\n\x1b]7501;state=blocked\x1b\\".encode())
select.select([], [], [])
"""


def crashes(mux, kills, seed):
    chance = random.Random(seed)
    names = [mux.new("python", "-IS", "-c", BUSY, f"{seed}-{n}", name=f"busy-{n}") for n in range(SESSIONS)]
    pids = [mux.info(name).pid for name in names]
    keeper = psutil.Process(mux.health().keeper_pid)
    logs = [mux.root / f"subscriber-{n}" for n in range(SUBSCRIBERS)]
    for log in logs:
        with log.open("wb") as file:
            mux.background("events", "--json", "--since", "0", stdout=file)
    wait_for(lambda: all(log.stat().st_size for log in logs), "the subscribers")

    def server():
        for process in mux.processes():
            with contextlib.suppress(psutil.Error):
                if "ccmux_server" in process.cmdline() and process.pid == os.getsid(process.pid):
                    return process.pid
        return None

    killed = 0
    while killed < kills:
        # One kill in four may hit a server that is still starting, or adopting.
        pid = wait_for(server, "a server") if chance.random() < 0.25 else serving(mux)
        time.sleep(chance.uniform(0, 0.7))  # the random moment
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            killed += 1
        wait_for(lambda: not is_running(pid))  # noqa: B023

    serving(mux)
    printed = shown = 0
    for name in names:
        mux.client.keys(name, "Enter")
        printed += int(mux.expect(name, r"last (\d+)")[1])
        mux.wait(name, "awaiting_confirmation")
        lines = mux.client.read(name, history=True).splitlines()
        numbers = [int(line.split()[1]) for line in lines if line.startswith("line ")]
        assert all(one < following for one, following in pairwise(numbers)), f"{name} shows a line twice"
        shown += len(numbers)
    assert [info.pid for info in mux.client.ls()] == pids
    assert all(map(is_running, pids)), "an agent was lost"
    assert mux.health().keeper_pid == keeper.pid

    mux.client.rename(names[0], "the-end")
    wait_for(lambda: all(b"session_renamed" in log.read_bytes() for log in logs), "the subscribers to catch up")
    stored = _until_the_end(mux.run("events", "--json", "--since", "0", "--no-follow").stdout)
    assert [event["seq"] for event in stored] == list(range(1, len(stored) + 1)), "an event is missing or repeated"
    assert all(_until_the_end(log.read_text()) == stored for log in logs), "a subscriber saw other events"
    last = defaultdict(lambda: "starting")
    for event in (event for event in stored if event["type"] == "state_changed"):
        assert event["previous"] == last[event["uid"]], f"a state was skipped or repeated: {event}"
        last[event["uid"]] = event["state"]
    return (
        f"{kills} kills: {SESSIONS} of {SESSIONS} sessions kept; {SUBSCRIBERS} subscribers each got all"
        f" {len(stored)} events once; {shown} of {printed} printed lines are in the histories"
    )


def serving(mux):
    def pid():
        with contextlib.suppress(CcmuxError):
            return mux.health().pid

    return wait_for(pid, "a server that answers")


def _until_the_end(text):
    events = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
    return events[: [event["type"] for event in events].index("session_renamed") + 1]


def churn(mux, count, most_growth_mib=4):
    """The first half fills the server's caches; the second must add nothing."""
    health = mux.health()
    ours = [psutil.Process(health.pid), psutil.Process(health.keeper_pid)]
    marks = []
    for _ in range(2):
        for _ in range(count // 2):
            name = mux.shell("seq 2000; echo ready; cat")
            mux.expect(name, "ready")
            mux.client.kill(name)
        wait_for(lambda: not any(one.children() for one in ours), "no child or zombie to be left")
        wait_for(lambda: not any("ptmx" in link for one in ours for link in _descriptors(one)), "no PTY to be left")
        held = [link for one in ours for link in _descriptors(one) if not link.endswith(".new")]
        marks.append((sum(one.memory_info().rss for one in ours) / 2**20, len(held)))
    (memory_before, descriptors_before), (memory, descriptors) = marks
    assert descriptors <= descriptors_before, marks
    assert most_growth_mib is None or memory - memory_before < most_growth_mib, marks
    return (
        f"{count} sessions started and killed: {memory_before:.1f} MiB and {descriptors_before} descriptors halfway,"
        f" {memory:.1f} MiB and {descriptors} at the end"
    )


def _descriptors(process):
    links = []
    for fd in os.listdir(f"/proc/{process.pid}/fd"):
        with contextlib.suppress(OSError):
            links.append(os.readlink(f"/proc/{process.pid}/fd/{fd}"))
    return links
