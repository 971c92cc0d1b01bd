"""The things that a person, an agent or bad luck can do, in any order. The oracle looks after each.

To add an operation, write one method with `@step`. It acts, notes in the ledger what it asked for, and returns a few
words on what came of that.
"""

import contextlib
import functools

from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from ccmux.errors import CcmuxError, NotTrusted
from ccmux.wire.driving import QueuePrompt, WithdrawPrompt
from ccmux.wire.server import Restart
from tests.model.ledger import UNFINISHED, Merge, Task, Worktree
from tests.model.project import BASES, GATES, GENERATED, SHARED, blob_id, files_in
from tests.support.mux import is_running, wait_for
from tests.support.tty import PATIENCE

MOST_WORKTREES, MOST_UNFINISHED = 4, 5


def one_of(*choices):
    return st.sampled_from(choices)


def sometimes(one_in):
    return one_of(*[False] * (one_in - 1), True)


gates = one_of(*[None] * 4, *GATES, "check", "check", "smudge", "smudge")
deeds = one_of(*["edit"] * 5, *["commit"] * 4, "nothing", "nothing", "break", "conflict", "conflict")
STEPS = []


def step(among=None, when=lambda world: True, weight=1, **strategies):
    """Makes a rule, which applies `when` that holds. With `among`, the method also gets one of what that returns."""

    def decorate(method):
        def applies(self):
            return when(self.world) and (not among or among(self.world))

        def run(self, place, arguments):
            subjects = among(self.world) if among else ()
            chosen = [subjects[place % len(subjects)]] if subjects else []
            if chosen or not among:
                self.run.take_step(method.__name__, functools.partial(method, self), chosen, arguments)

        STEPS.append(method.__name__)
        for copy in range(weight):  # Hypothesis gives each rule the same chance.
            ruled = rule(place=one_of(*range(60)), arguments=st.fixed_dictionaries(strategies))
            named = functools.wraps(run)(lambda self, place, arguments: run(self, place, arguments))
            named.__name__ = f"{method.__name__}_{copy}"
            setattr(Rules, named.__name__, precondition(applies)(ruled(named)))
        return method

    return decorate


def result(outcome, success="done"):
    return f"refused: {outcome}" if isinstance(outcome, CcmuxError) else success


def can_queue(world):
    return len(world.tasks_in(*UNFINISHED)) < MOST_UNFINISHED


def has_room(world):
    return world.has_room()


def tasks_in(*states):
    return lambda world: [task for task in world.tasks_in(*states) if not task.worktree.removed]


def acceptable(world):
    return [task for task in world.tasks_in("needs_input") if world.reported[task.id].can_accept]


def held_merges(world):
    """Those that began while all was calm, so that the server has surely taken them on."""
    return [merge for merge in world.merges if merge.shown and not merge.outcome.done() and not world.full]


def can_be_built_on(world):
    tasks = world.tasks_in(*UNFINISHED, "done")
    return [task for task in tasks if not (task.worktree.leaves_branch or task.is_endless)]


def ready(world):
    return world.ready()


class Rules(RuleBasedStateMachine):
    """`step` adds the rules to this class."""


class Machine(Rules):
    def __init__(self, run):
        super().__init__()
        self.run, self.world, self.oracle = run, run.world, run.oracle
        self.client, self.project, self.gates = self.world.client, self.world.project, self.world.gates

    @initialize(number=st.integers(0, 1 << 64))
    def skip_the_simplest_example(self, number):
        """Hypothesis tries that one first, and it only repeats one rule."""
        assume(number)

    # Tasks

    @step(
        when=lambda world: can_queue(world) and len(world.live()) < MOST_WORKTREES,
        weight=4,
        deed=st.one_of(deeds, deeds, deeds, one_of("edit", "commit", "branch", "stray")),
        base=one_of(None, None, *BASES),
        merge=one_of(True, True, False),
        after=sometimes(6),
        gate=gates,
    )
    def task_in_new_worktree(self, deed, base, merge, after, gate):
        worktree = Worktree(f"w{next(self.world.numbers)}", base or self.project.branch())
        worktree.leaves_branch, worktree.strays = deed in ("branch", "stray"), deed == "stray"
        added = self.add_task(worktree, deed, merge, after, gate, worktree=worktree.name, base=base)
        if not isinstance(added, CcmuxError):
            self.world.worktrees.append(worktree)
        return result(added, f"queued: {getattr(added, 'id', '')} in {worktree}")

    @step(when=lambda world: can_queue(world) and len(world.live()) < MOST_WORKTREES, weight=2, gate=gates)
    def task_with_a_question(self, gate):
        return self.task_in_new_worktree("nothing", None, True, False, gate)

    @step(ready, can_queue, 3, deed=deeds, to=st.booleans(), merge=st.booleans(), after=sometimes(5), gate=gates)
    def task_in_old_worktree(self, worktree, deed, to, merge, after, gate):
        where = {"to" if to or worktree.leaves_branch else "worktree": worktree.name}
        added = self.add_task(worktree, deed, merge, after, gate, **where)
        return result(added, f"queued: {getattr(added, 'id', '')}")

    @step(
        can_be_built_on,
        lambda world: can_queue(world) and len(world.live()) < MOST_WORKTREES,
        3,
        commit=st.booleans(),
        gate=gates,
    )
    def task_on_another(self, earlier, commit, gate):
        worktree = Worktree(f"w{next(self.world.numbers)}", earlier.worktree.base, can_rebase=False)
        if self.world.reported[earlier.id].state != "done" or earlier.worktree.excuses:
            worktree.excuses.add("the earlier task's luck")
        added = self.add_task(
            worktree, "commit" if commit else "edit", True, False, gate, worktree=worktree.name, on=earlier.id
        )
        if not isinstance(added, CcmuxError):
            self.world.worktrees.append(worktree)
            self.world.tasks[added.id].on, self.world.tasks[added.id].after = earlier, earlier.id
        return result(added, f"queued: {getattr(added, 'id', '')} in {worktree}")

    @step(when=lambda world: can_queue(world) and len(world.live()) < MOST_WORKTREES, weight=3, deed=deeds, gate=gates)
    def task_for_review(self, deed, gate):
        worktree = Worktree(f"w{next(self.world.numbers)}", self.project.branch())
        added = self.add_task(worktree, deed, True, False, gate, worktree=worktree.name, review="me")
        if not isinstance(added, CcmuxError):
            self.world.worktrees.append(worktree)
            self.world.tasks[added.id].reviews = []
        return result(added, f"queued: {getattr(added, 'id', '')} in {worktree}")

    @step(tasks_in("in_review"), weight=8, stale=sometimes(4), gate=gates)
    def accept_after_review(self, task, stale, gate):
        world = self.world
        if isinstance(shown := self.show_diff(task.worktree), CcmuxError):
            return result(shown)
        if stale := stale and world.is_calm:
            self.edit_in_worktree(task.worktree, commit=False)
        self.gates.arm(gate)
        task.accepted = True
        task.reviews += [shown] * (not stale)
        outcome = world.ask(self.client.accept_task, task.id, tree=shown.tree)
        assert not stale or isinstance(outcome, CcmuxError), f"rule 1: a stale tree was accepted: {outcome}"
        assert stale or not (isinstance(outcome, CcmuxError) and world.is_calm), f"rule 5: {outcome}"
        return result(outcome)

    @step(when=can_queue, weight=2, deed=one_of("edit", "edit", "commit", "break"), gate=gates)
    def task_that_removes_its_worktree(self, deed, gate):
        worktree = Worktree(f"w{next(self.world.numbers)}", self.project.branch(), removes_itself=True)
        added = self.add_task(worktree, deed, True, False, gate, worktree=worktree.name, remove=True)
        if not isinstance(added, CcmuxError):
            self.world.worktrees.append(worktree)
        return result(added, f"queued: {getattr(added, 'id', '')} in {worktree}")

    @step(when=can_queue, weight=2, deed=one_of("edit", "commit"), gate=gates)
    def task_that_falls_back(self, deed, gate):
        worktree = Worktree(f"w{next(self.world.numbers)}", self.project.branch(), removes_itself=True)
        fallback = ("fake", f"log={self.world.mux.root}/{worktree}-2", "answers=sed -n 's/^sh //p' | sh")
        added = self.add_task(worktree, deed, True, False, gate, worktree=worktree.name, remove=True, fallback=fallback)
        if not isinstance(added, CcmuxError):
            self.world.worktrees.append(worktree)
        return result(added, f"queued: {getattr(added, 'id', '')} in {worktree}")

    @step(ready, lambda world: can_queue(world) and world.project.branch() != "plain", 2)
    def task_that_meets_its_limit(self, worktree):
        added = self.world.ask(self.client.add_task, "hold never", to=worktree.name, merge=True, max_time=0.5)
        if isinstance(added, CcmuxError):
            assert not self.world.is_calm or worktree.excuses, f"rule 6: {added}"
        else:
            self.world.tasks[added.id] = Task(added.id, 0, worktree, True, None, None, is_endless=True)
        return result(added, f"queued: {getattr(added, 'id', '')}")

    def add_task(self, place, deed, merge, after, gate, **where):
        world = self.world
        prompt, piece = self.prompt(place, deed)
        earlier = [task.id for task in world.tasks_in(*UNFINISHED, "done")]
        after = earlier[-1] if after and earlier else None
        run = () if "to" in where else ("fake", f"log={world.mux.root}/{place}", *["limited"] * ("fallback" in where))
        self.gates.arm(gate)
        options = {"run": run, "merge": merge, "after": after or (), "attempts": 2}
        options["sandbox"] = world.sandboxes and place not in world.worktrees
        added = world.ask(self.client.add_task, f"sh act {prompt}", **options, **where)
        if self.project.branch() == "plain":
            assert isinstance(added, NotTrusted), f"rule 1: the check has gone, and yet: {added!r}"
        elif isinstance(added, CcmuxError):
            assert not world.is_calm or place.excuses, f"rule 6: {added}"
        else:
            world.tasks[added.id] = Task(added.id, prompt, place, merge, after, piece)
        return added

    def prompt(self, worktree, deed):
        """Writes the script of a prompt. Returns its number, and the piece that it writes."""
        world, number = self.world, next(self.world.numbers)
        piece, lines = None, []
        if deed == "mend":
            broken = [one.name for one in world.written(worktree) if one.name.startswith("broken")]
            worktree.taken_back.update(broken)
            lines += [f"rm -f {name}" for name in broken]
        elif deed != "nothing":
            piece = world.new_piece(worktree, "broken" if deed == "break" else "work", prompt=number)
            lines += [f"git switch -c feature-{number}"] * (deed == "branch")
            lines += [f"cp {self.project.prompts / world.write(piece, self.project.prompts)} ."]
        if deed == "conflict":
            lines += [f"echo '{world.new_text(SHARED).rstrip(chr(10))}' >{SHARED}"]
        if deed in ("commit", "branch", "stray"):
            lines += [f"git add {piece.name} && git commit -m 'Write {piece.name}' {piece.name} || true"]
        if deed == "stray":
            lines += [f"git switch -c experiment-{number} experiment"]
        excuses = {"break": "a broken file", "conflict": "a conflict", "branch": "a switch", "stray": "a switch"}
        worktree.excuses.update([excuses[deed]] if deed in excuses else [])
        worktree.edits += 1
        (self.project.prompts / str(number)).write_text("\n".join(lines))
        return number, piece

    @step(tasks_in("failed", "cancelled"), gate=gates)
    def retry(self, task, gate):
        for other in self.world.tasks_in("failed", "cancelled"):  # those that came after it are queued again too
            other.retries += other is task or bool(other.after)
            other.worktree.edits += 1
        self.gates.arm(gate)
        return result(self.world.ask(self.client.retry_task, task.id))

    @step(tasks_in(*UNFINISHED), weight=2)
    def cancel(self, task):
        self.world.start(self.client.cancel_task, task.id)

    @step(acceptable, weight=8)
    def accept(self, task):
        task.accepted = True
        outcome = self.world.ask(self.client.accept_task, task.id)
        assert not (isinstance(outcome, CcmuxError) and self.world.is_calm), f"rule 5: {outcome}"
        return result(outcome)

    @step(acceptable, weight=6, deed=deeds, gate=gates)
    def reply(self, task, deed, gate):
        return self.send(task.worktree, deed, gate)

    @step(ready, weight=2, deed=st.one_of(deeds, one_of("mend", "edit")), gate=one_of(None, None, None, "turn"))
    def send(self, worktree, deed, gate):
        self.gates.arm(gate)
        if (number := self.prompt(worktree, deed)[0]) % 2:
            self.world.start(self.queue_prompt, worktree.name, number)
        else:
            self.world.start(self.client.send, worktree.name, f"sh act {number}", wait=True)

    def queue_prompt(self, name, number):
        """Returns once the server has typed it and its turn has ended. One that is held up is withdrawn."""
        id, request = f"queued-{number}", self.world.mux.request

        def has_left_the_queue():
            with contextlib.suppress(CcmuxError):
                if any(one.id == id and one.reason for one in self.client.info(name).queued):
                    request(WithdrawPrompt(session=name, id=id))
            return all(one.id != id for one in self.client.info(name).queued)

        request(QueuePrompt(session=name, text=f"sh act {number}", id=id))
        wait_for(has_left_the_queue, f"prompt {number} to be typed", 10 * PATIENCE)
        self.client.result(name)

    # Merging, looking, undoing and removing

    @step(
        ready,
        weight=4,
        message=one_of("Land it", "Land it", "Land it", None),
        squash=sometimes(4),
        into=one_of(*[None] * 6, *BASES),
        tree=one_of(None, None, "fresh", "fresh", "stale"),
        gate=gates,
    )
    def merge(self, worktree, message, squash, into, tree, gate):
        world, options, excuses = self.world, {"message": message, "squash": squash, "into": into}, set()
        shown = self.show_diff(worktree) if world.is_calm else None
        if shown and tree:
            options["tree"] = shown.tree
            if tree == "stale":
                self.edit_in_worktree(worktree, commit=False)
                excuses.add("a stale tree")
        if not world.is_calm:
            excuses.add("a full disk" if world.full else "other work")
        elif not message and (squash or self.project.uncommitted(worktree.folder) - GENERATED):
            excuses.add("no message")
        if is_untrusted := self.project.branch() == "plain":
            excuses.add("no .ccmux.yaml")
        worktree.can_rebase &= into in (None, worktree.base)
        waits_its_turn = any(one.worktree is worktree and not one.outcome.done() for one in world.merges)
        must_refuse = (is_untrusted or world.is_occupied(worktree)) and not waits_its_turn
        self.gates.arm(gate)
        client, outcome = world.start_merge(worktree, options)
        target = into or worktree.base
        world.merges.append(Merge(worktree, target, options, shown, worktree.edits, excuses, client, outcome))
        if must_refuse:
            refusal = world.ask(outcome.result)
            assert isinstance(refusal, CcmuxError), f"rule 1: not refused: {refusal}"
            return result(refusal)
        return None

    @step(held_merges, weight=2)
    def leave_merge(self, merge):
        merge.client.close()

    @step(ready)
    def diff(self, worktree):
        return result(self.show_diff(worktree))

    def show_diff(self, worktree):
        was_calm = self.world.is_calm
        shown = self.world.ask(self.client.diff, worktree.name)
        if was_calm:
            self.oracle.judge_diff(worktree, shown)
        return shown

    @step(ready, restore=st.booleans())
    def undo(self, worktree, restore):
        world = self.world
        was_calm, was_occupied = world.is_calm, world.is_occupied(worktree)
        before = files_in(worktree.folder) if was_calm else None
        undone = world.ask(self.client.undo, worktree.name)
        if was_calm:
            self.oracle.judge_undo(worktree, before, undone)
        if isinstance(undone, CcmuxError):
            return result(undone)
        assert not (was_occupied and world.is_occupied(worktree)), f"rule 1: not refused: {undone}"
        if restore and was_calm and undone.saved:
            self.client.undo(worktree.name, restore=undone.saved)
            assert files_in(worktree.folder) == before, f"rule 7: {undone} could not be taken back"
            return "restored"
        worktree.taken_back.update(undone.files)
        worktree.excuses.add("an undo")
        worktree.edits += 1
        return f"done: {undone.files}"

    @step(lambda world: list(filter(world.is_occupied, world.ready())), weight=6, removes=st.booleans())
    def disturb(self, worktree, removes):
        """Aims an undo or a removal at a worktree in which a turn or a check is under way."""
        return self.remove(worktree, False) if removes else self.undo(worktree, False)

    @step(lambda world: world.live(), lambda world: len(world.live()) > 1, 3, force=st.booleans())
    def remove(self, worktree, force):
        was_occupied = self.world.is_occupied(worktree)
        outcome = self.world.ask(self.client.remove_worktree, worktree.name, force=force, kill=True)
        self.oracle.judge_removal(worktree, outcome, force=force)
        if isinstance(outcome, CcmuxError):
            tasks = self.world.tasks_in(*UNFINISHED)
            is_abandoned = not worktree.folder and all(task.worktree is not worktree for task in tasks)
            worktree.removed = is_abandoned or (worktree.strays and force)
            return result(outcome)
        assert not (was_occupied and self.world.is_occupied(worktree)), f"rule 7: not refused: {outcome}"
        worktree.removed = True
        worktree.excuses.add("a removal")
        return "done"

    # The person, in a worktree

    @step(ready, has_room, 2, commit=st.booleans())
    def edit_in_worktree(self, worktree, commit):
        piece = self.world.new_piece(worktree, may_be_left_out=not self.world.is_calm)
        self.note_edit(worktree)
        self.world.write(piece, worktree.folder)
        if commit and not self.project.is_locked(worktree.folder):
            self.world.commit(worktree.folder, piece.name)
        return f"done: {piece.name}"

    @step(ready, has_room)
    def revise_in_worktree(self, worktree):
        for piece in self.world.written(worktree):
            is_there = (worktree.folder / piece.name).exists() and not self.project.is_locked(worktree.folder)
            if is_there and not self.oracle.has_ever_landed(piece):
                self.note_edit(worktree)
                piece.text = self.world.new_text(piece.name)
                self.world.write(piece, self.project.prompts)
                return f"done: {self.world.write(piece, worktree.folder)}"
        return "nothing to revise"

    @step(lambda world: [one for one in world.ready() if one.can_rebase], lambda world: world.is_calm)
    def rebase_worktree(self, worktree):
        """The worktree's side wins each conflict."""
        rebase = ("rebase", "--no-fork-point", "--strategy-option=theirs", worktree.base)
        if self.project.git(*rebase, cwd=worktree.folder, check=False) is None:
            self.project.git("rebase", "--abort", cwd=worktree.folder, check=False)
            return "git refused"
        return "done"

    def note_edit(self, worktree):
        worktree.edits += 1
        if not self.world.is_calm:
            worktree.excuses.add("an edit meanwhile")

    # The person, in the main checkout

    def in_main_checkout(self, *command):
        """The person looks first, and runs no git in a checkout that another git is still changing."""
        if self.oracle.damage_to_main_checkout():
            return "git is at work"
        return "git refused" if self.project.git(*command, check=False) is None else "done"

    @step(when=has_room, weight=2, shared=sometimes(3), commit=one_of(True, True, False))
    def edit_in_main_checkout(self, shared, commit):
        world = self.world
        if self.oracle.damage_to_main_checkout():
            return "git is at work"
        name = SHARED if shared else world.new_piece(None).name
        (self.project.folder / name).write_text(text := world.new_text(name))
        world.uncommitted[name] = blob_id(text)
        if commit and world.commit(self.project.folder, *world.uncommitted):
            world.uncommitted.clear()
        return f"done: {name}"

    @step(when=has_room, branch=one_of("main", "release", "release", "plain"))
    def switch_branch(self, branch):
        if branch == "plain":
            for merge in self.world.merges:
                merge.excuses.add("no .ccmux.yaml")
        return self.in_main_checkout("switch", branch)

    @step(when=lambda world: has_room(world) and world.project.branch() == "plain", weight=8)
    def switch_back(self):
        if SHARED in self.world.uncommitted and self.world.commit(self.project.folder, *self.world.uncommitted):
            self.world.uncommitted.clear()
        return self.in_main_checkout("switch", "main")

    @step(when=lambda world: has_room(world) and world.project.branch() in BASES, how=one_of("reset", "rebase"))
    def rewrite_base(self, how):
        for worktree in self.world.worktrees:
            worktree.can_rebase = False
        return self.in_main_checkout(how, *(["--keep", "HEAD~"] if how == "reset" else ["--force-rebase", "HEAD~2"]))

    # Bad luck

    @step(lambda world: world.gates.held(), weight=7, fail=sometimes(3), then=gates)
    def open_gate(self, held, fail, then):
        if fail := fail and held.gate != "turn":
            self.world.excuse("a failing gate", self.world.tasks_in(*UNFINISHED))
        self.gates.arm(then)
        self.gates.release(held, fail=fail)
        return f"{'failed' if fail else 'opened'} {held.gate}"

    @step(lambda world: sorted(world.disks), lambda world: not world.full, room=one_of(0, 0, 8192, 20480, 61440))
    def fill_disk(self, disk, room):
        self.world.fill(disk, room)
        return disk

    @step(
        lambda world: sorted(world.disks), lambda world: not world.full and world.gates.held(), 2, room=one_of(0, 8192)
    )
    def fill_disk_and_open_gates(self, disk, room):
        self.world.fill(disk, room)
        for held in self.gates.held():
            self.gates.release(held)
        return disk

    @step(when=lambda world: world.full, weight=8)
    def free_disk(self):
        self.world.free()

    @step(when=lambda world: not world.is_calm, weight=3)
    def kill_server_meanwhile(self):
        return self.lose_server(kill=True)

    @step(kill=sometimes(3))
    def lose_server(self, kill):
        mux = self.world.mux
        if kill:
            mux.crash_server()
        else:
            pid = mux.health().pid
            if isinstance(refusal := self.world.ask(mux.request, Restart()), CcmuxError):
                assert self.world.full, refusal
                return result(refusal)
            self.world.ask(wait_for, lambda: not is_running(pid), "the old server's end")
        mux.health()
        return "killed" if kill else "restarted"
