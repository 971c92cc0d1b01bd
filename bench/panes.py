"""Panes, beside tmux with the same layout: typing next to a flood, and what four busy agents cost to show."""

import statistics

from bench import loads
from bench.measures import SETTLE, echoes, percentile
from bench.subjects import Ccmux, Tmux, percent_of_a_core
from ccmux_client.attach.layout import Split
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, SavedTab, save_layout
from tests.support.mux import CCMUX

_SIDEBAR_COLS = 34
_ROOM_FOR_FOUR = 276, 74
"""A sidebar and four panes of 120x36, so that little of a recording is cut off."""


def _show(subject, columns, size, *, sidebar=False):
    """Attaches to two columns of one or two sessions each. The first session has the focus."""
    (left, right), names = columns, [name for column in columns for name in column]
    if isinstance(subject, Ccmux):
        stacks = [Split(False, *map(names.index, each)) if each[1:] else names.index(each[0]) for each in columns]
        panes = {number: SavedPane(None, subject.mux.info(name).uid) for number, name in enumerate(names)}
        save_layout(
            subject.mux.paths, SavedLayout(tabs=(SavedTab(layout=Split(True, *stacks), panes=panes),), sidebar=sidebar)
        )
        return subject.terminal(CCMUX, "attach", size=size)
    ids = {name: subject.run("display", "-p", "-t", f"={name}:", "#{pane_id}").decode().strip() for name in names}
    subject.run("resize-window", "-t", ids[left[0]], "-x", size[0], "-y", size[1])
    subject.run("set", "-w", "-t", ids[left[0]], "pane-border-status", "top")
    if sidebar:  # tmux has none, so a pane that stands still takes its room
        subject.run("split-window", "-dhb", "-l", _SIDEBAR_COLS, "-t", ids[left[0]], "cat")
    subject.run("join-pane", "-dh", "-s", ids[right[0]], "-t", ids[left[0]])
    for upper, lower in (column for column in columns if column[1:]):
        subject.run("join-pane", "-dv", "-s", ids[lower], "-t", ids[upper])
    return subject.attach(left[0], size=size)


def pane_echo(subject):
    if not isinstance(subject, Ccmux | Tmux):
        return {}
    (path := subject.mux.root / "flood").write_bytes(loads.flood("coloured", 10))
    subject.new("echo", "sh", "-c", "stty raw -echo; echo ready; exec cat")
    go = subject.mux.root / "go"
    subject.new("flood", "sh", "-c", f"until [ -e {go} ]; do sleep 1; done; while :; do cat {path}; done")
    terminal = _show(subject, (["echo"], ["flood"]), (200, 50))
    terminal.until(b"ready")
    terminal.drain(1)
    calm = echoes(terminal, 200)
    go.touch()
    terminal.until(b"compiling")
    terminal.drain(1)
    return {"pane echo": statistics.median(calm), "pane echo in a flood": percentile(echoes(terminal, 400), 0.99)}


def tab_echo(subject):
    """Ten tabs beside ten windows of tmux. The nine that are hidden have idle shells."""
    if not isinstance(subject, Ccmux | Tmux):
        return {}
    subject.new("echo", "sh", "-c", "stty raw -echo; echo ready; exec cat")
    hidden = [f"hidden-{number}" for number in range(9)]
    if isinstance(subject, Ccmux):
        for name in hidden:
            subject.new(name, "sh")
        terminal = subject.terminal(CCMUX, "attach", "--tabs", "echo", *hidden)
    else:
        for name in hidden:
            subject.run("new-window", "-d", "-t", "=echo:", "-n", name, "sh")
        terminal = subject.attach("echo")
    terminal.until(b"ready")
    terminal.drain(1)
    return {"echo, ten tabs": statistics.median(echoes(terminal, 200))}


def pane_cpu(subject):
    """tmux draws in its server, so only the sum of all processes can be compared."""
    if not isinstance(subject, Ccmux | Tmux):
        return {}
    names = list(loads.start_players(subject, 4, loads.AGENTS[:4], longest_pause=0.25))
    terminal = _show(subject, (names[:2], names[2:]), _ROOM_FOR_FOUR, sidebar=True)
    terminal.until("│".encode())
    terminal.drain(SETTLE)
    client = []

    def watch(seconds):
        client.append(percent_of_a_core([terminal.process.pid], seconds, terminal.drain))

    figures = {"panes, all": percent_of_a_core(subject.pids, 15, watch) + client[0]}
    return figures | ({"panes, client": client[0]} if isinstance(subject, Ccmux) else {})
