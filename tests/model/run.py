"""Runs the model test in one world, counts what happened, and says what led to a failure.

Hypothesis enables only some of the rules in each example. So the examples are short rounds, which all share the world.
After each round the gates open and the disks are freed, and all must come to rest. Nothing is shrunk: real processes
race, so the same seed takes the same steps only for as long as those races end alike.
"""

import itertools
from collections import Counter
from pathlib import Path

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from ccmux.events import MergeChanged, TaskChanged
from tests.model import comments, forks, imports  # noqa: F401 (they add their rules)
from tests.model.machine import STEPS, Machine
from tests.model.oracle import Oracle
from tests.model.world import World

STEPS_IN_ROUND = 16


class Broken(BaseException):
    """Takes a failure past Hypothesis, which would run the example again after an `Exception`."""


def run_world(seed, steps, *, real_disks, sandboxes=False):
    """Returns the counts for `report`. With `sandboxes`, each task that makes a worktree gives it one."""
    with World() as world:
        world.open(real_disks=real_disks, sandboxes=sandboxes)
        run = Run(world)
        try:
            run.take_steps(seed, steps)
        except (Broken, Exception) as error:
            raise AssertionError(f"seed {seed} failed after:\n{run.describe()}") from error.__cause__ or error
        return run.counts


def report(counts):
    def listed(kind):
        return ", ".join(f"{name} {count}" for (one, name), count in sorted(counts.items()) if one == kind)

    lines = [f"{name:26}{counts['step', name]:6}  {listed(name)}".rstrip() for name in STEPS]
    return "\n".join([*lines, *(f"{kind}: {listed(kind)}" for kind in ("steps during", "tasks", "merges", "landings"))])


class Run:
    def __init__(self, world):
        self.world, self.oracle = world, Oracle(world)
        self.counts, self._taken, self._story = Counter(), 0, []

    def take_steps(self, seed, steps):
        seeds = itertools.count(seed << 20)
        while self._taken < steps:
            settings = hypothesis.settings(
                max_examples=1,
                stateful_step_count=min(steps - self._taken, STEPS_IN_ROUND) + 1,
                deadline=None,
                database=None,
                phases=[hypothesis.Phase.generate],
                suppress_health_check=list(hypothesis.HealthCheck),
            )
            run_state_machine_as_test(hypothesis.seed(next(seeds))(lambda: Machine(self)), settings=settings)
            self._story.append("all gates open and all disks are freed")
            self.world.stop_disturbing()
            self._look()
        assert not self._server_errors()
        for event in self.world.events:
            if isinstance(event, TaskChanged) and event.task.state != event.previous:
                self.counts["tasks", event.task.state.value] += 1
            elif isinstance(event, MergeChanged):
                self.counts["merges", event.state] += 1
        self.counts.update(("landings", move.base) for move in self.oracle.landings)

    def take_step(self, name, method, subjects, arguments):
        self._taken += 1
        self.counts["step", name] += 1
        causes = {held.gate for held in self.world.gates.held()} | {f"full {disk}" for disk in self.world.full}
        self.counts.update(("steps during", cause) for cause in causes or ["calm"])
        words = [*map(repr, subjects), *(f"{key}={value}" for key, value in sorted(arguments.items()) if value)]
        self._story.append(f"{name}({', '.join(words)})")
        try:
            if outcome := method(*subjects, **arguments):
                self._story[-1] += f" -> {outcome}"
                self.counts[name, outcome.partition(":")[0]] += 1
            self._look()
        except Exception as error:
            raise Broken from error

    def _look(self):
        world = self.world
        before, merges = world.reported, [merge for merge in world.merges if not merge.judged]
        try:
            world.settle()
        finally:
            tasks = (info for id, info in world.reported.items() if info != before.get(id))
            news = [f"task {info.id} is {info.state.value}: {info.reason or info.commit or ''}" for info in tasks]
            news += [f"{merge.worktree}: {merge.outcome.result()!r}" for merge in merges if merge.outcome.done()]
            news += [f"held at {held}" for held in world.gates.held()]
            self._story += [f"      {line.removesuffix(': ')}" for line in news]
        self.oracle.judge()

    def _server_errors(self):
        return "".join(Path(self.world.mux.paths.log).read_text(errors="replace").partition(" ERROR ")[1:])

    def describe(self):
        history = self.world.project.git("log", "--graph", "--oneline", "--decorate", "--branches", "-40", check=False)
        return "\n".join([*self._story, history or "", self._server_errors()])
