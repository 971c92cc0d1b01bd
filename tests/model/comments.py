"""The rules for comments. Whatever else happens in a worktree, a comment that was accepted stays until it is removed.

Each piece of work is one line that no other file has, so a comment on it is outdated exactly if that file has changed.
"""

from ccmux.errors import CcmuxError
from tests.model.ledger import UNFINISHED
from tests.model.machine import ready, result, step
from tests.model.project import SHARED
from tests.support.mux import wait_for


def commented(world):
    return [worktree for worktree in world.ready() if worktree.comments]


def judge(machine, worktree):
    """Returns the review, or the error."""
    world = machine.world
    was_calm, review = world.is_calm, world.ask(machine.client.review, worktree.name)
    if isinstance(review, CcmuxError):
        assert not was_calm or worktree.excuses, f"rule 6: {review}"
        return review
    assert {one.id for one in review.comments} == set(worktree.comments), f"rule 7: {review.comments}"
    for one in review.comments if was_calm else ():
        path, text = worktree.comments[one.id]
        file = worktree.folder / path
        assert one.outdated == (not file.exists() or file.read_text() != text), f"not on its line: {one}"
    return review


@step(ready, weight=2)
def comment(machine, worktree):
    world = machine.world
    if isinstance(review := judge(machine, worktree), CcmuxError):
        return result(review)
    path = next((one.path for one in review.files if one.added), SHARED)
    text = world.ask(machine.client.file_text, worktree.name, review.tree, path)
    if isinstance(text, CcmuxError):
        return result(text)
    added = world.ask(machine.client.add_comment, worktree.name, path, 1, "Look at this.", tree=review.tree)
    if isinstance(added, CcmuxError):
        assert not world.is_calm, f"rule 6: {added}"
    else:
        worktree.comments[added.id] = path, text
    return result(added)


@step(commented)
def remove_comment(machine, worktree):
    removed = machine.world.ask(machine.client.remove_comments, worktree.name, id := min(worktree.comments))
    if not isinstance(removed, CcmuxError):
        del worktree.comments[id]
    judge(machine, worktree)
    return result(removed)


@step(commented, lambda world: world.is_calm and not world.tasks_in(*UNFINISHED))
def send_comments(machine, worktree):
    client, name = machine.client, worktree.name
    if isinstance(review := judge(machine, worktree), CcmuxError):
        return result(review)
    unsent = [one.id for one in review.comments if one.sent_at is None]
    sent = machine.world.ask(client.send_comments, name, tree=review.tree)
    if isinstance(sent, CcmuxError):
        assert not (unsent and review.uid), f"rule 6: {sent}"
        return result(sent)
    assert [one.id for one in sent] == unsent
    wait_for(lambda: not client.info(review.uid).queued, "the comments to be typed")
    client.result(review.uid)
    assert all(one.sent_at for one in judge(machine, worktree).comments)
    return "done"
