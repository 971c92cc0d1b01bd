"""The rows of the benchmark with their targets, and the table that shows several runs of them."""

import statistics


class AtMost:
    def __init__(self, limit):
        self.limit, self.text = limit, f"at most {limit}"

    def holds(self, ours, ratios):
        return ours <= self.limit


class AtMostTmux:
    def __init__(self, factor):
        self.factor, self.text = factor, f"at most {factor} × tmux"

    def holds(self, ours, ratios):
        return max(ratios) <= self.factor


class AtLeastTmux:
    text = "at least tmux"

    def holds(self, ours, ratios):
        return min(ratios) >= 1


class NoTarget:
    text = "none"

    def holds(self, ours, ratios):
        return None


ROWS = {
    "echo": ("Key to echo, 50 keys a second, median (ms)", AtMostTmux(1.4)),
    "echo, quick": ("Key to echo, keys back to back, median (ms)", AtMostTmux(1.4)),
    "echo in a flood": ("Key to echo beside a flood, 99th percentile (ms)", AtMostTmux(1.5)),
    "echo, ten tabs": ("Key to echo with ten tabs, 50 keys a second, median (ms)", AtMostTmux(1.4)),
    "pane echo": ("Key to echo in a pane, median (ms)", AtMost(5)),
    "pane echo in a flood": ("The same next to a flooding pane, 99th percentile (ms)", AtMost(20)),
    "panes, client": ("Four busy agents in panes, with the sidebar: the client (% of a core)", AtMost(8)),
    "panes, all": ("Four busy agents in panes: client and server (% of a core)", NoTarget()),
    **{
        f"{kind} {mode}": (f"Flood, {kind}, {mode} (MB/s)", AtLeastTmux())
        for mode in ("detached", "attached")
        for kind in ("plain", "coloured", "TUI")
    },
    "dialog": ("Dialog to event, 20 busy agents, 95th percentile (ms)", AtMost(50)),
    "frame": ("Detection for a frame of Claude, median (ms)", AtMost(1)),
    "frame, all": ("The same over five agents (ms)", AtMost(1)),
    "replaying": ("50 replaying Claudes (% of a core each)", AtMostTmux(1.8)),
    "replaying, all": ("The same, ten each of five agents (% of a core each)", AtMostTmux(1.8)),
    "many": ("500 sessions, 50 of them busy (% of a core in all)", AtMost(50)),
    "idle": ("50 idle sessions (% of a core in all)", AtMost(0.1)),
    "memory": ("Memory with one session (MiB)", AtMost(80)),
    "memory, a session": ("Memory for a session with a full history (MiB)", AtMost(12)),
    "stall, diff": ("Slowest echo in another session during a diff of 29 MB (ms)", AtMost(50)),
    "stall, hook": ("Longest stall of the loop during a git hook of 6 s (ms)", AtMost(50)),
    "stall, transcript": ("The same while a transcript of 200 MB is read (ms)", AtMost(50)),
    "stall, search": ("The same during a search of that and five full histories (ms)", AtMost(50)),
    "request": ("A request of 5 MB is printed by `ccmux request` (ms)", AtMost(1000)),
    "request, pop-up": ("The same is open in the pop-up (ms)", AtMost(1000)),
    "request, page": ("The same is open on the page (ms)", AtMost(1000)),
    "request, echo": ("Slowest echo in another session while it is read and printed (ms)", AtMost(50)),
    "review": ("The review of 500 files and 50,000 lines is on the screen (ms)", AtMost(1000)),
    "review, key": ("Its slowest key, with searches and a jump to the end (ms)", AtMost(50)),
    "conversations": ("5,000 stored conversations of 2 GB are listed, the first time (ms)", AtMost(2000)),
    "conversations, echo": ("Slowest echo in a session during such a listing (ms)", AtMost(50)),
    "snapshot": ("A snapshot of 20,000 files after a one-file turn, median (ms)", AtMost(300)),
    "snapshot, first": ("The first, which reads them all while the agent starts (ms)", AtMost(5000)),
    "snapshot, echo": ("Key to echo during such snapshots, 99th percentile (ms)", AtMost(20)),
    "sandbox, new": ("A sandbox adds to the start of a new worktree of 20,000 files, median (ms)", AtMost(300)),
    "sandbox, again": ("The same for a session in a worktree that exists (ms)", AtMost(300)),
    "sandbox, echo": ("A sandbox adds to the time from key to echo, median (%)", AtMost(10)),
    "sandbox, memory": ("A sandbox adds to the resident memory of a session (MiB)", AtMost(15)),
    "sandbox, own memory": ("The part of that which no other process shares (MiB)", NoTarget()),
    "sandbox, objects": ("Files of git objects that five sandboxes have copied", AtMost(0)),
    "ls": ("`ccmux ls` (bare Python starts)", AtMost(8)),
    "ls, config": ("The same with a config file", AtMost(8)),
    "dashboard": ("A change reaches the dashboard, 50 busy sessions, 95th percentile (ms)", AtMost(200)),
    "dashboard, CPU": ("The dashboard meanwhile (% of a core)", AtMost(15)),
    "web": ("A dialog reaches the open web page, 50 busy sessions, 95th percentile (ms)", AtMost(200)),
}


def _number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _range(values, show):
    low, high = show(min(values)), show(max(values))
    return low if low == high else f"{low} to {high}"


def _line(*cells):
    return f"| {' | '.join(cells)} |"


def tables(figures, ours):
    """`figures[subject][row]` has a value for each run. A target is met if the median meets it, against each tmux."""
    peers = [name for name in figures if name != ours]
    beside = [_line("Beside others", "Target", ours, *peers, "Met"), _line(*["---"] * (len(peers) + 4))]
    alone = [_line("Alone", "Target", ours, "Met"), _line(*["---"] * 4)]
    for key, (label, target) in ROWS.items():
        if not (own := figures[ours].get(key)):
            continue
        cells, to_tmux = [], []
        for peer in peers:
            theirs = figures[peer].get(key, [])
            cells.append(_number(statistics.median(theirs)) if theirs else "")
            if theirs and all(theirs):
                ratios = [one / other for one, other in zip(own, theirs, strict=True)]
                cells[-1] += f" ({_range(ratios, '{:.2g}'.format)})"
                to_tmux += [statistics.median(ratios)] * peer.startswith("tmux")
        met = {True: "yes", False: "**no**", None: ""}[target.holds(statistics.median(own), to_tmux)]
        if any(cells):
            beside.append(_line(label, target.text, _number(statistics.median(own)), *cells, met))
        else:
            alone.append(_line(label, target.text, _range(own, _number), met))
    return ["\n".join(lines) for lines in (beside, alone) if len(lines) > 2]
