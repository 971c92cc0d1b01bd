"""Judges what ccmux did and said by the ledger, the files, plain git and the journal. It shares no code with ccmux.

The rules, as the messages number them:

1. What lands is exactly the change that `diff` showed, and the tree that lands has passed the check.
2. It lands on the branch that was chosen.
3. Only the agent's and the person's work lands.
4. After an error or a crash every checkout is whole, and the report agrees with the repository.
5. A task is done only if its turn has ended and its check has passed.
6. What plain git can do, ccmux can do: nothing fails without a cause.
7. Nothing is removed or left out without a word.

A landing is an entry in a base's reflog that the person did not make, so none is missed, whatever happens to it later.
"""

import re
from collections import Counter

from ccmux.errors import CcmuxError, CheckFailed, MergeConflict, NotTrusted
from tests.model.project import BASES, GENERATED, SHARED, blob_id, files_in
from tests.support.mux import wait_for


def changed(before, after):
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def files_shown(diff):
    """The blob id that a diff gives each file, or None if it deletes the file. Each file has only one line."""
    added = ([line[1:] for line in patch.splitlines(True) if re.match(r"\+(?!\+)", line)] for patch in diff.patches())
    return {
        file.path: blob_id("".join(lines)) if lines else None for file, lines in zip(diff.files, added, strict=True)
    }


class Oracle:
    def __init__(self, world):
        self.world, self.project = world, world.project
        self.landings = []
        self._landed_blobs = set()
        self._landed_from = set()
        self._reported_commits = set()

    def judge(self):
        """Looks at all that can be known now."""
        world = self.world
        ended = [merge for merge in world.merges if not merge.judged and merge.outcome.done()]
        for base in BASES:
            for move in self.project.moves(base):
                if not move.by_person and move not in self.landings:
                    self._judge_landing(move)
                    self.landings.append(move)
        for merge in ended:
            self._judge_merge(merge, merge.outcome.result())
            merge.judged = True
        for id, info in world.reported.items():
            if (task := world.tasks[id]).judged != (info.state, info.commit):
                self._judge_task(task, info)
                task.judged = info.state, info.commit
        of_tasks = {f"began {task.prompt}" for task in world.tasks.values()}
        begun = Counter(line for line in self.project.journal() if line.startswith("began ") and line not in of_tasks)
        assert max(begun.values(), default=0) <= 1, f"a sent or a queued prompt was typed twice: {begun}"
        at_work = Counter(task.worktree for task in world.tasks_in("running", "checking"))
        assert max(at_work.values(), default=0) <= 1, f"rule 5: two tasks run in one worktree: {at_work}"
        if world.is_calm:
            # A checkout that a full disk has damaged is repaired once the server sees that there is room.
            wait_for(lambda: not self._damage(), lambda: f"whole checkouts (rules 4 and 7): {self._damage()}")
            self._judge_reports()

    # Landings

    def _judge_landing(self, move):
        world, git = self.world, self.project.git
        before, after = self.project.tree(move.old), self.project.tree(move.new)
        assert git("rev-list", f"{move.new}..{move.old}") == "", f"rule 7: {move} dropped commits"
        in_commits = set(git("log", "--format=", "--name-only", "--no-renames", f"{move.old}..{move.new}").split())
        assert not in_commits - world.whole.keys(), f"rule 3: {move} has {in_commits - world.whole.keys()}"
        for name in changed(before, after) & after.keys():
            assert after[name] in world.whole[name], f"rule 3: {move} has a {name} that nobody wrote"
            self._landed_blobs.add(after[name])

        sources = {task.worktree for task in world.tasks.values() if task.merge and task.worktree.base == move.base}
        sources |= {merge.worktree for merge in world.merges if not merge.judged and merge.target == move.base}
        sources = [one for one in sources if all(self._may_change(one, name) for name in in_commits)]
        assert sources, f"rules 1 and 2: {in_commits} is not the work of one worktree that was to land, in {move}"
        self._landed_from.update((move.new, one.name) for one in sources)
        for name in before.keys() - after.keys():
            assert any(name in one.taken_back for one in sources), f"rule 7: {move} deleted {name}"

        work = {name: blob for name, blob in after.items() if not name.startswith(".")}
        optional = {piece.name for piece in world.pieces.values() if piece.may_be_left_out} - work.keys()
        checked = any(changed(saw, work) <= optional for _, saw in self.project.passed_checks())
        assert checked, f"rule 1: no check has passed on the tree of {move}"

    def _may_change(self, worktree, name):
        if name == SHARED:
            return "a conflict" in worktree.excuses
        return name in worktree.taken_back or (
            name in self.world.pieces and self.world.pieces[name].worktree is worktree
        )

    def _has_landed(self, piece):
        return blob_id(piece.text) in self._landed_blobs

    def has_ever_landed(self, piece):
        return bool(self.world.whole[piece.name] & self._landed_blobs)

    def _was_on(self, base, commit):
        return any(commit == move.new for move in self.project.moves(base))

    # Reports

    def _judge_merge(self, merge, outcome):
        worktree, shown = merge.worktree, merge.shown
        excuses = merge.excuses | worktree.excuses
        if isinstance(outcome, CcmuxError):
            causes = {
                CheckFailed: {"a broken file", "a failing gate", "a full disk"},
                MergeConflict: {"a conflict", "an undo", "an edit meanwhile"},
                NotTrusted: {"no .ccmux.yaml"},
            }
            assert excuses & causes.get(type(outcome), excuses), f"rule 6: the merge of {worktree} failed: {outcome!r}"
            return
        assert outcome.target == merge.target, f"rule 2: {outcome} was meant for {merge.target}"
        assert self._was_on(merge.target, outcome.commit), f"rule 4: {merge.target} never was at {outcome}"
        assert "a stale tree" not in excuses, f"rule 1: {outcome} is not the tree that was asked for"
        if not outcome.already:
            self._reported_commits.add(outcome.commit)
        if shown and not shown.landed and ("tree" in merge.options or merge.edits == worktree.edits):
            files, after = files_shown(shown), self.project.tree(outcome.commit)
            missing = files.keys() & changed(files, after)
            assert not missing, f"rule 1: the diff showed {missing}, which {outcome} lacks"
            for move in self.landings:
                if move.new == outcome.commit and not outcome.already:
                    unseen = changed(self.project.tree(move.old), after) - files.keys()
                    assert not unseen, f"rule 1: {move} has {unseen}, which the diff did not show"

    def _judge_task(self, task, info):
        journal, worktree = self.project.journal(), task.worktree
        assert journal.count(f"began {task.prompt}") <= 1 + task.retries, f"a prompt was typed twice: {info}"
        if task.after and f"began {task.prompt}" in journal:
            assert self.world.client.task(task.after).state == "done", f"rule 5: it began too early: {info}"
        if task.merge:
            assert info.target == worktree.base, f"rule 2: it was meant for {worktree.base}: {info}"
        if info.commit:
            assert self._was_on(info.target, info.commit), f"rule 4: its commit never landed: {info}"
            assert (info.commit, worktree.name) in self._landed_from, f"rule 4: that commit is not its work: {info}"
            self._reported_commits.add(info.commit)
        was_merged_by_person = any(merge.worktree is worktree for merge in self.world.merges)
        if task.reviews is not None and info.commit and not was_merged_by_person:
            assert task.reviews, f"rule 1: it has landed with no review: {info}"
            for move in (move for move in self.landings if move.new == info.commit):
                landed = changed(self.project.tree(move.old), self.project.tree(move.new))
                is_seen = any(landed <= files_shown(shown).keys() for shown in task.reviews)
                assert is_seen, f"rule 1: no accepted review showed all of {landed}: {info}"
        if (
            task.on
            and info.commit
            and not was_merged_by_person
            and task.on.piece in self.world.written(task.on.worktree)
        ):
            assert self.has_ever_landed(task.on.piece), f"rule 2: it has landed before the work under it: {info}"
        if info.state == "failed" and task.is_endless and info.problem and info.problem.name == "task_at_limit":
            assert info.worked_seconds >= info.max_time, f"rule 6: it was stopped early: {info}"
        elif info.state == "failed":
            assert info.reason, f"rule 7: it does not say why: {info}"
            assert worktree.excuses or (task.after and not info.attempts), f"rule 6: it had no cause to fail: {info}"
        if info.state != "done" or (task.is_endless and was_merged_by_person):
            return
        assert f"ended {task.prompt}" in journal, f"rule 5: its turn has not ended: {info}"
        if task.merge and not info.commit:
            assert task.accepted, f"rule 5: it is done with nothing landed: {info}"
        else:
            checks = self.project.passed_checks(after=journal.index(f"ended {task.prompt}"))
            assert any(folder.endswith(f"/{worktree}") for folder, _ in checks), f"rule 5: no check passed: {info}"
        if worktree.removes_itself:
            notes = " ".join(self.world.client.task(task.id).notes)
            assert not worktree.folder.exists() or "remov" in notes, f"rule 7: its worktree stays, with no word: {info}"
        if task.merge and task.piece in self.world.written(worktree):
            assert self.has_ever_landed(task.piece), f"rule 4: {task.piece.name} has not landed: {info}"

    def _judge_reports(self):
        """Someone must have been told of each landing, unless the person took it off the base before that."""
        for move in self.landings:
            if move.new not in self._reported_commits:
                is_there = self.project.git("merge-base", "--is-ancestor", move.new, move.base, check=False) is not None
                assert not is_there, f"rule 4: no task or merge reports {move}"

    # Checkouts

    def _damage(self):
        found = {"the main checkout": self.damage_to_main_checkout()}
        found |= {worktree: self._damage_to(worktree) for worktree in self.world.ready()}
        return {checkout: damage for checkout, damage in found.items() if damage}

    def damage_to_main_checkout(self):
        folder, expected = self.project.folder, self.world.uncommitted
        if damage := self._damage_in(folder, files := files_in(folder)):
            return damage
        if lost := {name for name, blob in expected.items() if files.get(name) != blob}:
            return f"the person's {lost} is lost"
        if strange := self.project.uncommitted(folder) - expected.keys():
            return f"nobody changed {strange}"
        return None

    def _damage_to(self, worktree):
        if damage := self._damage_in(worktree.folder, files := files_in(worktree.folder)):
            return damage
        if not worktree.leaves_branch and self.project.branch(worktree.folder) != worktree.name:
            return "it is not on its branch"
        if lost := [one.name for one in self._unlanded(worktree) if files.get(one.name) != blob_id(one.text)]:
            return f"{lost} is lost"
        uncommitted = self.project.uncommitted(worktree.folder) - GENERATED
        if strange := [name for name in uncommitted if not self._may_change(worktree, name)]:
            return f"nobody changed {strange}"
        return None

    def _damage_in(self, folder, files):
        own = self.project.git_folder(folder)
        if left := [path.name for pattern in ("*.lock", "rebase-*", "MERGE_HEAD") for path in own.glob(pattern)]:
            return f"git has left {left}"
        if cut := [name for name, blob in files.items() if blob not in self.world.whole[name]]:
            return f"nobody wrote what is in {cut}"
        return None

    def _unlanded(self, worktree):
        return [piece for piece in self.world.written(worktree) if not self._has_landed(piece)]

    # Answers

    def judge_diff(self, worktree, shown):
        """For a diff that was taken while all was calm."""
        assert not isinstance(shown, CcmuxError), f"rule 6: the diff of {worktree} failed: {shown}"
        files = files_shown(shown)
        foreign = [name for name in files if not self._may_change(worktree, name)]
        assert not foreign, f"rule 3: the diff of {worktree} shows {foreign}"
        for piece in self._unlanded(worktree):
            if piece.name in files and not shown.landed:
                assert files[piece.name] == blob_id(piece.text), f"rule 1: an old {piece.name}"
            else:
                assert piece.may_be_left_out, f"rule 1: the diff of {worktree} lacks {piece.name}"
                assert piece.name in " ".join(shown.notes), f"rule 7: {piece.name} is not in {shown.notes}"
        if shown.landed:
            assert self.landings, f"rule 4: nothing of {worktree} has landed"
        elif (worktree.folder / "setup.out").exists():
            assert "setup.out" in " ".join(shown.notes), f"rule 7: setup.out is not in {shown.notes}"

    def judge_undo(self, worktree, before, outcome):
        """For an undo while all was calm. `before` are the files that the worktree had."""
        touched = changed(before, files_in(worktree.folder))
        named = set() if isinstance(outcome, CcmuxError) else set(outcome.files)
        assert touched <= named, f"rule 7: an undo changed {touched}, and said {outcome!r}"

    def judge_removal(self, worktree, outcome, *, force):
        if isinstance(outcome, CcmuxError):
            assert not worktree.folder or worktree.folder.exists(), f"rule 4: {worktree} has gone, despite: {outcome}"
            return
        assert not (worktree.folder and worktree.folder.exists()), f"rule 4: {worktree} is still there"
        if not force:
            kept = self.project.git("rev-list", "--objects", "--branches")
            for piece in self._unlanded(worktree):
                is_named = piece.may_be_left_out and piece.name in " ".join(outcome.notes)
                assert blob_id(piece.text) in kept or is_named, f"rule 7: {piece.name} went with {outcome}"
