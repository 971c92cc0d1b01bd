"""What has changed in a checkout's work since its last review.

If a worktree has been rebased meanwhile, the reviewed work is first put on the new base, so that nothing shows which
came from the base. In a main checkout the base is HEAD, which the agent's own commits move, so there it is not.
"""

import os

import trio
from msgspec.structs import replace

from ccmux.base.text import from_wire, named
from ccmux.wire.review import AddComment
from ccmux.wire.worktrees import Changes
from ccmux_server.git import changes
from ccmux_server.review import placing
from ccmux_server.review.lines import LineMap, split_lines
from ccmux_server.review.record import KeptTree, Reviewed, StoredComment
from ccmux_server.review.store import ReviewFolder


async def changes_since(folder: ReviewFolder, reviewed: Reviewed, work: KeptTree, *, in_worktree: bool) -> Changes:
    old, notes = reviewed.tree, []
    if in_worktree and reviewed.base != work.base and reviewed.tree != work.tree:
        old, conflicts = await folder.trees.moved_onto(reviewed, work.base)
        await folder.keep(folder.trees.git, work.base, old, list(map(from_wire, reviewed.unknown)))
        if conflicts:
            notes.append(
                f"the reviewed work conflicts with its new base, so the old side has both in {named(conflicts)}"
            )
    unknown = sorted(map(from_wire, {*reviewed.unknown, *work.unknown}))
    compared = await changes.compare(folder.trees.git, old, work.tree, patch=True, unknown=unknown)
    return replace(compared, notes=tuple(notes))


async def attach_to_old_side(
    folder: ReviewFolder, work: KeptTree, since: str, request: AddComment, text: str, by: str
) -> StoredComment:
    """For a line of the tree `since`. If the base has that line too, the comment goes on the base's line.

    Any other line was the agent's own. The comment is then as one that was made during the last review.
    """
    path = os.path.normpath(request.path)
    files, old_path = await placing.old_side(folder, since, work.tree, path, "the reviewed work")
    base, base_path = await placing.old_side(folder, work.base, since, old_path, "the base")

    def attach() -> StoredComment:
        files.code(old_path, request.line)
        if base.has_text(base_path):
            lines = LineMap(split_lines(files.text(old_path)), split_lines(base.text(base_path)))
            line, is_there = lines.follow(request.line)
            if is_there:
                return placing.attach(folder, base, base_path, line, text, "old", by)
        return placing.attach(folder, files, old_path, request.line, text, "new", by)

    return await trio.to_thread.run_sync(attach)
