"""One server and one repository for the model test, with the means to disturb them and to wait until they settle."""

import contextlib
import fcntl
import itertools
import os
import time
from collections import defaultdict
from concurrent import futures
from pathlib import Path
from unittest import mock

from ccmux.errors import CcmuxError, NoServer
from ccmux.events import MergeChanged
from ccmux.wire.merging import Merged
from ccmux_client.client import PooledClient
from ccmux_client.transport.pool import ConnectionPool
from tests.model.gates import Gates
from tests.model.ledger import UNFINISHED, Piece
from tests.model.project import SHARED, Project, blob_id
from tests.support.disks import Disk
from tests.support.fake_agent import Fake
from tests.support.mux import Mux, wait_for
from tests.support.tty import PATIENCE

_STALLED_S = 0.3
"""While something is held or full, work that shows no progress for this long is taken to wait for that."""

_FAILING_WRITES = """
import errno, os, sys
def audit(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith({state!r}) and os.path.exists({mark!r}):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.addaudithook(audit)
"""


class FailingWrites:
    """Stands in for a full disk, also for a user who cannot mount one: the server cannot replace its stored files."""

    def __init__(self, mux):
        self._mark = mux.root / "writes-fail"
        mux.patch_server(_FAILING_WRITES.format(state=mux.paths.state, mark=str(self._mark)))

    def fill(self, room):
        self._mark.touch()

    def free(self):
        self._mark.unlink(missing_ok=True)


class World(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.worktrees, self.pieces, self.tasks, self.merges = [], {}, {}, []
        self.whole = defaultdict(set, {SHARED: {blob_id("first\n")}})
        """The blob ids of all that anyone has written to each file."""
        self.uncommitted = {}
        """The person's uncommitted files in the main checkout, with their blob ids."""
        self.full, self.calls, self.reported = set(), [], {}
        self.numbers = itertools.count(1)
        self.is_calm = True
        """Nothing was under way, held or full when this step began."""
        self._stalled = set(), set()

    def open(self, *, real_disks, sandboxes):
        self.sandboxes = sandboxes
        self.threads = self.enter_context(futures.ThreadPoolExecutor(32))
        self.mux = mux = Mux(loop_guard=False)
        self.callback(mux.close)
        self.enter_context(mock.patch.dict(os.environ, mux.env, clear=True))
        self.enter_context(contextlib.chdir(mux.folder))
        folders = {"state": mux.env["CCMUX_HOME"], "worktrees": mux.paths.worktrees, "repository": mux.root / "project"}
        self.disks = {name: self.enter_context(Disk(folder)) for name, folder in folders.items() if real_disks}
        self.disks["injected"] = FailingWrites(mux)
        (folder := folders["repository"] / "repository").mkdir(parents=True)
        self.gates = Gates(mux.root / "gates")
        self.project = Project(mux, self.gates, folder)
        self._room = os.open(self.project.room, os.O_RDONLY)
        self.callback(os.close, self._room)
        for branch in ("experiment", "release", "main"):
            self.project.git("switch", branch)
            self.commit(folder, self.write(self.new_piece(None), folder))
        os.chdir(folder)
        Fake.install(mux)
        mux.configure("tasks: {parallel: 20}")
        self.client, self.events = mux.client, mux.watch().events
        self.client.trust()

    # Work

    def new_piece(self, worktree, kind="work", **facts):
        """Every other piece goes through the filter."""
        name = f"{kind}-{next(self.numbers)}.{'dat' if len(self.pieces) % 2 else 'txt'}"
        self.pieces[name] = piece = Piece(name, worktree, self.new_text(name), **facts)
        return piece

    def new_text(self, name):
        """One line of several pages, so that a full disk can cut it short and git cannot blend two of them."""
        text = f"{name}:{next(self.numbers)} " * 900 + "\n"
        self.whole[name].add(blob_id(text))
        return text

    def write(self, piece, folder):
        (folder / piece.name).write_text(piece.text)
        return piece.name

    def commit(self, folder, *names):
        """Returns whether git did it."""
        self.project.git("add", "--", *names, cwd=folder, check=False)
        return self.project.git("commit", "-m", f"Write {names[0]}", "--", *names, cwd=folder, check=False) is not None

    def written(self, worktree):
        """The pieces that have been written there, and not taken back."""
        journal = set(self.project.journal())
        pieces = (one for one in self.pieces.values() if one.worktree is worktree)
        pieces = (one for one in pieces if one.name not in worktree.taken_back)
        return [one for one in pieces if one.prompt is None or f"wrote {one.prompt}" in journal]

    def live(self):
        return [worktree for worktree in self.worktrees if not (worktree.removed or worktree.removes_itself)]

    def ready(self):
        return [worktree for worktree in self.live() if worktree.folder and not worktree.strays]

    def tasks_in(self, *states):
        return [self.tasks[id] for id, info in self.reported.items() if info.state in states]

    def is_occupied(self, worktree):
        """Whether a turn or a check is held there."""
        return any(held.gate in ("turn", "check") and held.folder == worktree.folder for held in self.gates.held())

    # Calls

    def start(self, call, *arguments, **options):
        """Makes a call in a thread. Its future's result is the answer, or the error that a user would read."""

        def attempt():
            try:
                return call(*arguments, **options)
            except CcmuxError as error:
                return error

        self.calls.append(future := self.threads.submit(attempt))
        return future

    def ask(self, call, *arguments, **options):
        """Returns the answer or the error. If the call seems to wait for a gate or for room, it is given those."""
        future = self.start(call, *arguments, **options)
        if not futures.wait([future], 2).done:
            self.stop_disturbing()
        return future.result(PATIENCE)

    def start_merge(self, worktree, options):
        """Returns a client of the merge's own, and the outcome. If that client is closed, the event log tells it."""
        client, since = PooledClient(ConnectionPool(self.mux.env["CCMUX_HOME"])), len(self.events)
        self.callback(client.close)

        def logged_end():
            merges = (one for one in self.events[since:] if isinstance(one, MergeChanged))
            ends = (one for one in merges if one.state not in ("queued", "checking"))
            return next((one for one in ends if one.path == str(worktree.folder)), None)

        def merge():
            with contextlib.closing(client):
                try:
                    return client.merge(worktree.name, **options)
                except NoServer:
                    if not client.pool.closed:
                        raise
            if (end := wait_for(logged_end, "the end of a merge whose client left", 4 * PATIENCE)).state != "merged":
                raise CcmuxError(end.reason)
            return Merged(branch=end.branch, target=end.target, commit=end.commit)

        return client, self.start(merge)

    # Disturbances

    def fill(self, disk, room):
        self.full.add(disk)
        if not self.has_room():
            fcntl.flock(self._room, fcntl.LOCK_EX)
        self.disks[disk].fill(room)

    def free(self):
        for disk in self.full:
            self.disks[disk].free()
        self.full.clear()
        fcntl.flock(self._room, fcntl.LOCK_UN)

    def has_room(self):
        """Whether the person and the agents can write."""
        return not self.full & {"repository", "worktrees"}

    def stop_disturbing(self):
        self.gates.disarm()
        self.free()
        for held in self.gates.held():
            self.gates.release(held)

    def excuse(self, excuse, tasks):
        """Lets these tasks fail, and the merges that are under way."""
        for task in tasks:
            task.worktree.excuses.add(excuse)
        for merge in self.merges:
            if not merge.judged:
                merge.excuses.add(excuse)

    # Waiting

    def settle(self):
        """Waits until all that is under way has ended, or waits for a gate or for room. Nothing may hang."""
        before, since = None, time.monotonic()
        while True:
            seen, calls = len(self.events), {call for call in self.calls if not call.done()}
            held = self.gates.held()
            causes = {*held, *self.full}
            if self.full:  # Once it has a worktree and an agent, a task must wait for room.
                self.excuse("a full disk", [task for task in self.tasks.values() if not task.worktree.folder])
            self.reported = {info.id: info for info in self.client.tasks()}
            busy = calls | set(filter(self._is_under_way, self.reported))
            if not (busy or causes):
                busy = {info.name for info in self.client.ls() if info.state.busy or info.state == "starting"}
            if len(busy) <= len(held) or (causes and busy <= self._stalled[0] and causes >= self._stalled[1]):
                break
            if (busy, causes, seen) != before:
                before, since = (busy, causes, seen), time.monotonic()
            if causes and time.monotonic() - since > _STALLED_S:
                break
            assert time.monotonic() - since < PATIENCE, f"these hang: {[self.reported.get(one, one) for one in busy]}"
            for _ in range(10):
                time.sleep(0.01)
                if len(self.events) != seen or any(call.done() for call in calls) or self.gates.held() != held:
                    break
        self._stalled, self.is_calm = (busy, causes), not causes
        self.gates.disarm()
        for call in [call for call in self.calls if call.done()]:
            self.calls.remove(call)
            call.result()
        journal = set(self.project.journal())
        for task in self.tasks.values():
            if not task.worktree.folder and f"began {task.prompt}" in journal:
                (of_repository,) = Path(self.mux.paths.worktrees).glob("repository-*")
                task.worktree.folder = of_repository / task.worktree.name

    def _is_under_way(self, id):
        info, task = self.reported[id], self.tasks[id]
        if info.state == "in_review":
            return False
        if info.state == "needs_input":
            awaits_merge = info.problem and info.problem.name == "task_awaits_earlier"
            return not (info.can_accept or awaits_merge)
        if info.state != "queued":
            return not info.state.ended
        if task.after and not self.reported[task.after].state.ended:
            return False
        others = self.tasks_in(*UNFINISHED)
        return not any(
            other.worktree is task.worktree and (self.reported[other.id].state != "queued" or int(other.id) < int(id))
            for other in others
        )
