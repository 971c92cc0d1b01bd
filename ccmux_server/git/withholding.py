"""Makes a tree that has some work, but leaves chosen files as they were before it."""

import tempfile
from collections.abc import Callable

from ccmux_server.git.command import Git, with_nuls


async def without_changes_to(git: Git, old: str, new: str, is_withheld: Callable[[str], bool]) -> tuple[str, list[str]]:
    """Returns the tree of `new` in which those files are as in `old`, and their paths. No checkout is touched."""
    listed = await git.names("diff-tree", "-r", "--no-renames", "--raw", "-z", old, new)
    withheld = {
        path: entry[1:].split() for entry, path in zip(listed[::2], listed[1::2], strict=True) if is_withheld(path)
    }
    with tempfile.TemporaryDirectory(prefix="ccmux-") as folder:
        index = f"{folder}/index"
        await git.run("-c", "core.splitIndex=false", "read-tree", new, index=index)
        entries = (f"{mode} {blob}\t{path}" for path, (mode, _, blob, *_) in withheld.items())
        await git.run("update-index", "--replace", "-z", "--index-info", index=index, stdin=with_nuls(entries))
        return await git.line("write-tree", index=index), list(withheld)
