"""One function a measurement. Each takes a fresh subject, and returns figures by the names of the table's rows."""

import base64
import os
import shlex
import statistics
import subprocess
import sys
import threading
import time

from bench import loads
from bench.subjects import Zellij, percent_of_a_core, resident_mib
from ccmux.detect.replay import replay
from ccmux.events import StateChanged
from tests.support.mux import CCMUX

SETTLE = 3


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def echoes(terminal, count, pause=0.02):
    times = []
    for number in range(count):
        key = b"#%&*+,"[number % 6 :][:1]  # none of them is in an escape sequence
        began = time.perf_counter()
        terminal.send(key)
        terminal.until(key)
        times.append((time.perf_counter() - began) * 1000)
        terminal.drain(pause)
    return times


def echo(subject):
    subject.new("echo", "sh", "-c", "stty raw -echo; echo ready; exec cat")
    terminal = subject.attach("echo")
    terminal.until(b"ready")
    terminal.drain(1)
    calm, quick = echoes(terminal, 200), echoes(terminal, 500, pause=0)
    (path := subject.mux.root / "flood").write_bytes(loads.flood("coloured", 10))
    subject.new("flood", "sh", "-c", f"while :; do cat {path}; done")
    terminal.drain(1)
    return {
        "echo": statistics.median(calm),
        "echo, quick": statistics.median(quick),
        "echo in a flood": percentile(echoes(terminal, 400, pause=0.01), 0.99),
    }


def floods(subject):
    """pyte and zellij get fewer bytes, which gives the same rate in less time."""
    megabytes = 5 if subject.mux.env.get("CCMUX_ENGINE") == "pyte" or isinstance(subject, Zellij) else 40
    path, go, done = (subject.mux.root / name for name in ("flood", "go", "done"))
    os.mkfifo(go)
    os.mkfifo(done)
    figures = {}
    script = f"echo ready; while read x <{go}; do cat {path}; printf '\\033[2J\\033[Hend-%s' $x; echo >{done}; done"
    subject.new("flood", "sh", "-c", script)
    for mode in ("detached", "attached"):
        terminal = subject.attach("flood") if mode == "attached" else None
        for kind in ("plain", "coloured", "TUI"):
            path.write_bytes(data := loads.flood(kind, megabytes))
            terminal.drain(0.7) if terminal else time.sleep(0.3)
            began = time.perf_counter()
            go.write_text(f"{mode}{kind}\n")
            if terminal:
                terminal.until(f"end-{mode}{kind}".encode())
            done.read_text()
            figures[f"{kind} {mode}"] = len(data) / 1e6 / (time.perf_counter() - began)
    return figures


def dialogs(subject):
    """Pauses are cut to a quarter of a second, so that all twenty agents are busy all the time."""
    marks = loads.start_players(subject, 20, ("claude",), longest_pause=0.25)
    time.sleep(SETTLE)
    heard, client = [], subject.mux.client
    threading.Timer(40, client.close).start()
    for event in client.events():
        if isinstance(event, StateChanged) and event.state == "awaiting_confirmation" != event.previous:
            heard.append((event.session, time.monotonic()))
    # A dialog that is drawn in several writes may be reported before its last.
    delays = [
        max(0.0, min((at - float(mark) for mark in marks[name].read_text().split()), key=abs)) * 1000
        for name, at in heard
    ]
    assert len(delays) >= 30, len(delays)
    return {"dialog": percentile(delays, 0.95)}


def frames(subject):
    figures = {}
    for label, agents in (("frame", ("claude",)), ("frame, all", loads.AGENTS)):
        times = []
        for agent, recording in (pair for name in agents for pair in loads.recordings(name)):
            monitor = loads.monitor_for(agent, recording, subject.mux.env["CCMUX_ENGINE"])
            _time_frames(monitor, times)
            list(replay(monitor, recording.events))
        figures[label] = statistics.median(times)
    return figures


def _time_frames(monitor, times):
    wake, frame, read = monitor.wake, monitor.terminal.frame, []

    def timed_wake(now):
        began = time.perf_counter()
        wake(now)
        if read:
            times.append((time.perf_counter() - began) * 1000)
            read.clear()

    monitor.wake, monitor.terminal.frame = timed_wake, lambda: read.append(True) or frame()


def _replaying(subject, count, agents):
    loads.start_players(subject, count, agents)
    time.sleep(SETTLE)
    return percent_of_a_core(subject.pids, 10) / count


def claudes(subject):
    return {"replaying": _replaying(subject, 50, ("claude",))}


def mixed(subject):
    return {"replaying, all": _replaying(subject, 50, loads.AGENTS)}


def idle(subject):
    for number in range(50):
        subject.new(f"idle-{number}", "sh")
    time.sleep(2 * SETTLE)
    return {"idle": percent_of_a_core(subject.pids, 10)}


def memory(subject):
    subject.new("first", "sh")
    time.sleep(1)
    base = resident_mib(subject.pids)
    (path := subject.mux.root / "lines").write_bytes(loads.flood("coloured", 2))
    os.mkfifo(done := subject.mux.root / "done")
    for number in range(10):
        subject.new(f"full-{number}", "sh", "-c", f"cat {shlex.quote(str(path))}; echo >{done}; exec cat")
        done.read_text()
    time.sleep(SETTLE)
    return {"memory": base, "memory, a session": (resident_mib(subject.pids) - base) / 10}


def many(subject):
    for number in range(450):
        subject.new(f"idle-{number}", "sh")
    return {"many": 50 * _replaying(subject, 50, loads.AGENTS)}


def ls(subject):
    def milliseconds(*command):
        began = time.perf_counter()
        subprocess.run(command, env=subject.mux.env, stdout=subprocess.DEVNULL, check=True)
        return (time.perf_counter() - began) * 1000

    for number in range(10):
        subject.new(f"idle-{number}", "sh")

    def starts():
        pairs = [(milliseconds(CCMUX, "ls"), milliseconds(sys.executable, "-c", "pass")) for _ in range(30)]
        listing, bare = map(statistics.median, zip(*pairs, strict=True))
        return listing / bare

    configured = starts()
    os.unlink(subject.mux.paths.config)
    return {"ls": starts(), "ls, config": configured}


def dashboard(subject):
    report = r"printf '\033]7501;state=blocked:msg=%s\033\\' $x"
    subject.new("probe", "sh", "-c", f"while read x; do {report}; done")
    loads.start_players(subject, 49, ("claude",), longest_pause=0.25)
    terminal = subject.terminal(CCMUX, size=(200, 60))
    terminal.until(b"probe")
    terminal.drain(SETTLE)
    share = percent_of_a_core([terminal.process.pid], 15, terminal.drain)
    delays = []
    for number in range(30):
        word = f"change{number:03}".encode()
        began = time.perf_counter()
        subject.mux.client.keys("probe", base64.b64encode(word).decode(), "Enter")
        terminal.until(word, timeout=10)
        delays.append((time.perf_counter() - began) * 1000)
        terminal.drain(0.4)
    return {"dashboard": percentile(delays, 0.95), "dashboard, CPU": share}
