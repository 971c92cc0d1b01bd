"""The rules that fork a worktree and compare two. A fork is judged at once and then removed, so the ledger has none."""

from pathlib import Path

from ccmux.errors import CcmuxError
from tests.model.machine import ready, result, step
from tests.model.oracle import changed, files_shown
from tests.model.project import files_in


@step(ready)
def fork(machine, worktree):
    world, client, git = machine.world, machine.client, machine.project.git
    name = f"fork-{next(world.numbers)}"
    is_calm = world.is_calm and not worktree.excuses and machine.project.branch() != "plain"
    before = files_in(worktree.folder) if is_calm else None
    forked = world.ask(client.fork, worktree.name, name, run="true")
    world.stop_disturbing()
    if isinstance(forked, CcmuxError):
        assert not is_calm or "no session" in str(forked), f"rule 6: {forked}"
        left = git("branch", "--list", name).strip()
        assert not left or isinstance(world.ask(client.diff, name), CcmuxError), f"rule 4: {forked} left {left}"
        return result(forked)
    world.mux.wait(name, "exited")
    if is_calm:
        shown, original = (files_shown(client.diff(one)) for one in (name, worktree.name))
        assert files_in(worktree.folder) == before, f"rule 7: the fork has changed {worktree}"
        assert changed(before, files_in(Path(forked.worktree))) <= may_be_left_out(world), "rule 7: other files"
        assert shown == original or client.diff(worktree.name).landed, f"rule 1: {shown} is not {original}"
        assert not client.diff(name, against=worktree.name).files, f"rule 1: it differs from {worktree}"
    client.kill(name)
    client.remove_worktree(name, force=True, teardown=False)
    git("update-ref", "-d", f"refs/heads/{name}")
    return "done"


def may_be_left_out(world):
    return {piece.name for piece in world.pieces.values() if piece.may_be_left_out}
