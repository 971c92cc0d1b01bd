"""Finds the project and branch of a folder from git's files, which is far quicker than running git."""

import os

from ccmux.base.text import one_line


def locate(folder: str) -> tuple[str, str | None]:
    """The git root above `folder`, else `folder`, and the branch or commit checked out there."""
    root = folder
    while True:
        if (head := _head(os.path.join(root, ".git"))) is not None:
            branch = head.removeprefix("ref: ").removeprefix("refs/heads/") if head.startswith("ref: ") else head[:7]
            return root, one_line(branch, 200)
        root, name = os.path.split(root)
        if not name:
            return folder, None


def _head(dot_git: str) -> str | None:
    if (head := _first_line(f"{dot_git}/HEAD")) is not None:
        return head
    # In a worktree or a submodule, `.git` is a file that names the real folder.
    if (link := _first_line(dot_git)) and link.startswith("gitdir: "):
        return _first_line(os.path.join(os.path.dirname(dot_git), link.removeprefix("gitdir: "), "HEAD"))
    return None


def _first_line(path: str) -> str | None:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(fd, 4096).partition(b"\n")[0]).strip()
        finally:
            os.close(fd)
    except (OSError, ValueError):
        return None
