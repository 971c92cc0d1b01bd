"""What the user should know before accepting or merging work, in every interface's review."""

from typing import NamedTuple

from ccmux.base.text import counted, named
from ccmux.events import TaskInfo
from ccmux.wire.review import Review
from ccmux_client.model.diff_text import MAX_LINE_CHARACTERS, safe_name


class Unseen(NamedTuple):
    """Of all the work, even where a view has only what is new: files with a line too long to show, and unread ones."""

    cut: list[str]
    unread: int

    @classmethod
    def of(cls, whole: Review) -> "Unseen":
        has_long_line = len(whole.patch) > MAX_LINE_CHARACTERS and _has_cut_line(whole.patch)
        patches = zip(whole.files, whole.patches(), strict=True) if has_long_line else ()
        return cls([file.path for file, patch in patches if _has_cut_line(patch)], len(whole.files) - len(whole.read))

    def warnings(self) -> list[str]:
        cut = [f"only the start of a very long line was shown in {named(map(safe_name, self.cut))}"] * bool(self.cut)
        return cut + [f"{counted(self.unread, 'file')} not marked as read"] * bool(self.unread)


def after_accepting(task: TaskInfo) -> str:
    """What follows from accepting this task. It may be nothing."""
    merged = [f"its work is merged into {task.target or 'its target'}"] * task.merge
    if task.pr:
        merged = ["its work is pushed for a pull request"]
    return ", and ".join(merged + ["the other agents' tasks for it are cancelled"] * bool(task.group))


def _has_cut_line(patch: str) -> bool:
    return max(map(len, patch.split("\n"))) > 1 + MAX_LINE_CHARACTERS
