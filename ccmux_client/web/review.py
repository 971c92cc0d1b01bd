"""The routes of a review. Each is served for a session, and for a task, whose worktree may have no session left.

The page first gets the list of files, and then each file's rows as it comes into view. So that all of those are of the
same work, the patches of recent reviews are kept here, by a `key`.
"""

import hashlib
import itertools
import threading
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError
from ccmux.wire.review import Comment, Review
from ccmux.wire.worktrees import Changes, FileDiff
from ccmux_client.client import PooledClient
from ccmux_client.model.diff_cautions import Unseen
from ccmux_client.model.diff_rows import DiffFile
from ccmux_client.model.pull_requests import push_result, sync_result
from ccmux_client.model.remedies import without_commands
from ccmux_client.web import bodies, diff_rows
from ccmux_client.web.actions import ONLY_RECORDINGS, find_task, respond
from ccmux_client.web.hub import Hub

_MAX_KEPT_REVIEWS = 8
_MAX_KEPT_CHARACTERS = 64_000_000
_MAX_MATCHES = 1000
_MOVED_ON = "the work has changed, and what was shown is no longer kept; show what is new"


class _Shown(NamedTuple):
    """The work that a page shows."""

    key: str
    tree: str
    files: dict[str, tuple[FileDiff, str]]
    """Each file with its patch, by its path."""
    size: int


class KeptReviews:
    """The reviews that were last used. Any thread may use it."""

    def __init__(self) -> None:
        self._kept: dict[tuple[object, str], _Shown] = {}
        self._lock = threading.Lock()

    def get(self, owner: object, key: str) -> _Shown | None:
        with self._lock:
            if shown := self._kept.pop((owner, key), None):
                self._kept[owner, key] = shown
            return shown

    def keep(self, owner: object, review: Review) -> _Shown:
        files = {file.path: (file, patch) for file, patch in zip(review.files, review.patches(), strict=True)}
        key = _digest(review.base, review.tree, review.since_review)
        shown = _Shown(key, review.tree or "", files, len(review.patch))
        with self._lock:
            self._kept.pop((owner, key), None)
            while len(self._kept) >= _MAX_KEPT_REVIEWS or (
                len(self._kept) > 1 and sum(one.size for one in self._kept.values()) > _MAX_KEPT_CHARACTERS
            ):
                del self._kept[next(iter(self._kept))]
            self._kept[owner, key] = shown
        return shown


class _Work(NamedTuple):
    """A session's or a worktree's work, as the client's methods name it."""

    client: PooledClient
    name: str
    cwd: str | None
    kept: KeptReviews

    @property
    def owner(self) -> object:
        return self.client.pool.host, self.name, self.cwd

    def review(self, since_review: bool) -> Review:
        return self.client.review(self.name, since_review=since_review, cwd=self.cwd)

    def shown(self, query: bodies.ShownQuery) -> _Shown:
        """The work with that key, or the work as it is now if that one is no longer kept."""
        return self.kept.get(self.owner, query.key) or self.kept.keep(self.owner, self.review(query.since_review))


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _version(changes: Changes, comments: list[Comment], query: bodies.ReviewQuery) -> str:
    about = changes.base, changes.tree, changes.landed, changes.notes
    return f"{_digest(about, comments, query.since_review)}.{query.asked}"


def _review(work: _Work, query: bodies.ReviewQuery) -> object:
    """While nothing changes, no patch is asked for, which matters for a host that is far away."""
    work.kept.get(work.owner, query.shown)  # so that newer work does not push out the work that is being read
    version = None
    if query.known.endswith(f".{query.asked}") or query.since_review:
        stat, comments = (
            work.client.diff(work.name, stat=True, cwd=work.cwd),
            work.client.comments(work.name, cwd=work.cwd),
        )
        if (version := _version(stat, comments, query)) == query.known:
            return {"version": version}
    review = work.review(query.since_review)
    shown = work.kept.keep(work.owner, review)
    renamed = {file.old_path: file.path for file in review.files if file.old_path}
    return {
        **asdict(replace(review, patch="")),
        "version": version or _version(review, list(review.comments), query),
        "asked": query.asked,
        "key": shown.key,
        "files": [asdict(file) | {"checksum": _digest(patch)} for file, patch in shown.files.values()],
        "unseen": Unseen.of(work.review(False) if review.since_review else review)._asdict(),
        "comments": [
            replace(one, path=renamed.get(one.path, one.path)) if one.side == "old" else one for one in review.comments
        ],
        "notes": [without_commands(note) for note in review.notes],
    }


def _file(work: _Work, query: bodies.FileQuery) -> object:
    shown = work.shown(query)
    if (found := shown.files.get(query.path)) is None or _digest(found[1]) != query.checksum:
        raise CcmuxError(_MOVED_ON)
    file = DiffFile(*found)
    if query.opened:
        text = work.client.file_text(work.name, shown.tree, from_wire(query.path), cwd=work.cwd)
        diff_rows.open_folds(file, map(int, query.opened.split(",")), text)
    return diff_rows.file_view(file)


def _search(work: _Work, query: bodies.SearchQuery) -> object:
    if (shown := work.shown(query)).key != query.key:
        raise CcmuxError(_MOVED_ON)
    files = itertools.starmap(DiffFile, shown.files.values())
    found = list(itertools.islice(diff_rows.matches(files, query.text), _MAX_MATCHES + 1))
    return {"matches": found[:_MAX_MATCHES], "more": len(found) > _MAX_MATCHES}


def _mark_read(work: _Work, body: bodies.MarkReadBody) -> None:
    work.client.mark_read(work.name, body.tree, from_wire(body.path), read=body.read, cwd=work.cwd)


def _finish(work: _Work, body: bodies.TreeBody) -> None:
    work.client.finish_review(work.name, body.tree, cwd=work.cwd)


def _add_comment(work: _Work, body: bodies.CommentBody) -> object:
    return work.client.add_comment(
        work.name,
        from_wire(body.path),
        body.line,
        body.text,
        side=body.side,
        tree=body.tree,
        base=body.base,
        key=body.id,
        cwd=work.cwd,
    )


def _remove_comment(work: _Work, body: bodies.IdBody) -> None:
    """A comment that has gone already is no error, since the request may be a repeated one."""
    if any(comment.id == body.id for comment in work.client.comments(work.name, cwd=work.cwd)):
        work.client.remove_comments(work.name, body.id, cwd=work.cwd)


def _send_comments(work: _Work, body: bodies.SendCommentsBody) -> object:
    sent = work.client.send_comments(work.name, tree=body.tree, key=body.id, cwd=work.cwd)
    return {"comments": sent, "notes": [without_commands(note) for note in work.client.notes]}


def _pull_request(work: _Work, body: bodies.PullRequestBody) -> object:
    pushed = work.client.pr(work.name, message=body.message or None, draft=body.draft, tree=body.tree, cwd=work.cwd)
    return {"said": push_result(pushed), "notes": [without_commands(note) for note in pushed.notes]}


def _sync(work: _Work, _: bodies.EmptyBody) -> object:
    synced = work.client.sync(work.name, cwd=work.cwd)
    return {"said": sync_result(synced), "notes": [without_commands(note) for note in synced.notes]}


def _routes(method: str, name: str, action: Callable[..., object], body: type[Struct]) -> list[Route]:
    """Serves a function of the work and the body, at `/api/sessions/UID/NAME` and `/api/tasks/ID/NAME`."""

    async def endpoint(request: Request) -> Response:
        hub: Hub = request.app.state.hub
        given = await bodies.read_body(request, body)
        if uid := request.path_params.get("uid"):
            request.state.session = info = hub.find(uid)
            host, checkout, cwd = info.host, info.uid, None
        elif (task := find_task(request)).repository and task.branch:
            host, checkout, cwd = task.host, from_wire(task.branch), from_wire(task.repository)
        else:
            raise CcmuxError(f"task {task.id} has no worktree of its own")
        if hub.demo and action in (_send_comments, _pull_request, _sync):
            raise CcmuxError(ONLY_RECORDINGS)
        kept, device = request.app.state.reviews, request.state.device
        return respond(await hub.call(device, host, lambda client: action(_Work(client, checkout, cwd, kept), given)))

    return [Route(f"/api/{owner}/{name}", endpoint, methods=[method]) for owner in ("sessions/{uid}", "tasks/{id}")]


ROUTES = [
    *_routes("GET", "review", _review, bodies.ReviewQuery),
    *_routes("GET", "review-file", _file, bodies.FileQuery),
    *_routes("GET", "review-search", _search, bodies.SearchQuery),
    *_routes("POST", "mark-read", _mark_read, bodies.MarkReadBody),
    *_routes("POST", "finish-review", _finish, bodies.TreeBody),
    *_routes("POST", "comment", _add_comment, bodies.CommentBody),
    *_routes("POST", "remove-comment", _remove_comment, bodies.IdBody),
    *_routes("POST", "send-comments", _send_comments, bodies.SendCommentsBody),
    *_routes("POST", "pull-request", _pull_request, bodies.PullRequestBody),
    *_routes("POST", "sync", _sync, bodies.EmptyBody),
]
