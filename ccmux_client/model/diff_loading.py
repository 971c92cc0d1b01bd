"""Fetches all that a review needs before it can be drawn."""

from typing import NamedTuple

from ccmux.events import TaskInfo
from ccmux.wire.review import Review
from ccmux_client.client import Client
from ccmux_client.model.diff_cautions import Unseen
from ccmux_client.model.diff_rows import DiffFile, diff_files


class ReviewTarget(NamedTuple):
    """`name` is a session, or a branch of the repository at `cwd`. `label` is what the user calls it."""

    name: str
    label: str
    cwd: str | None = None


class LoadedReview(NamedTuple):
    review: Review
    files: list[DiffFile]
    task: TaskInfo | None
    unseen: Unseen


def load_review(client: Client, target: ReviewTarget, *, since_review: bool = False) -> LoadedReview:
    review = client.review(target.name, since_review=since_review, cwd=target.cwd)
    whole = client.review(target.name, cwd=target.cwd) if review.since_review else review
    return LoadedReview(review, diff_files(review), waiting_task(client, review), Unseen.of(whole))


def waiting_task(client: Client, review: Review) -> TaskInfo | None:
    """The task that waits for this work to be accepted."""

    def has_this_work(task: TaskInfo) -> bool:
        if review.branch:
            return (task.repository, task.branch) == (review.repository, review.branch)
        return review.uid is not None and task.uid == review.uid

    return next((task for task in client.tasks() if task.can_accept and has_this_work(task)), None)
