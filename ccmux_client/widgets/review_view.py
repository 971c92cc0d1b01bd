"""The review view: a diff whose checkout exists, so that it has comments, read marks, folds that open, and an accept.

Each request names the `tree` that was on the screen when its question opened. Requests run on threads, one after the
other, so a comment is stored before the send that was typed after it.
"""

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from ccmux.base.text import counted, from_wire, one_line
from ccmux.errors import CcmuxError
from ccmux.events import TaskInfo
from ccmux.states import TaskState
from ccmux.wire.merging import Merged
from ccmux.wire.pull_requests import Pushed, Synced
from ccmux.wire.review import Comment
from ccmux_client.client import Client
from ccmux_client.model.diff_cautions import after_accepting
from ccmux_client.model.diff_loading import LoadedReview, ReviewTarget, load_review, waiting_task
from ccmux_client.model.diff_rows import ABOVE_ROWS, files_for_comments
from ccmux_client.model.diff_text import safe_name
from ccmux_client.model.pull_requests import pull_request_words, push_result, sync_result
from ccmux_client.model.remedies import without_commands
from ccmux_client.model.task_table import has_landed, is_with_forge
from ccmux_client.widgets.diff_document import INTRO, DiffPlace
from ccmux_client.widgets.diff_view import DiffView, ViewKey
from ccmux_client.widgets.form import Field, Form, Switch
from ccmux_client.widgets.lines import BOLD, Line, Span, wrap
from ccmux_client.widgets.palette import Palette

_Result = TypeVar("_Result")

_FOLD_STEP_LINES = 20
_MIN_LOOK_INTERVAL_S = 2.0
_FOLLOW_INTERVAL_S = 0.5
_REST_FACTOR = 10
"""After a look for changes, the view rests this many times as long as the look took."""


class ReviewView(DiffView):
    def __init__(
        self,
        client: Client,
        target: ReviewTarget,
        loaded: LoadedReview,
        palette: Palette,
        later: Callable[[Callable[[], None]], None],
        keys: Mapping[str, tuple[str, Callable[[], None]]] | None = None,
    ) -> None:
        """`later` runs a function on the interface's own thread, and then draws. Draw at least once a second."""
        super().__init__("", loaded.files, self._intro, palette, keys)
        self._client, self._target, self._later = client, target, later
        self._draft: Field | None = None
        self._accepted: str | None = None
        """The task that was accepted here, until the user has been told what came of it."""
        self._key_seed = os.urandom(8)
        self._last_request: threading.Thread | None = None
        self._unanswered = self._unsaved = self._requests_made = 0
        self._take(loaded)
        self.drawn = self.review
        """The review that was last on the screen. One that is loaded after the view has closed never is."""

    def _take(self, loaded: LoadedReview) -> None:
        """Keeps the cursor at its file and line, if the new diff has that file."""
        document, review, label = self.document, loaded.review, self._target.label
        before = document.files[document.cursor.file] if document.cursor.file != INTRO else None
        line = before[document.cursor.row].new if before is not None and document.cursor.row != ABOVE_ROWS else None
        self.review, self._task, self._is_stale = review, loaded.task, False
        self._unseen = loaded.unseen
        self._texts: dict[str, str] = {}
        self._next_look = time.monotonic() + _MIN_LOOK_INTERVAL_S
        self.title = f"What {label} has {'merged already' if review.landed else 'changed'}"
        self.title = f"{label} since your review" if review.since_review else self.title
        document.files, document.read, document.shown = loaded.files, set(review.read), []
        document.top = document.cursor = DiffPlace(INTRO)
        self._set_comments(review.comments)
        for number, file in enumerate(document.files):
            if before is not None and file.path == before.path:
                document.go_to(DiffPlace(number, file.index_of(line) if line else ABOVE_ROWS))

    def _set_comments(self, comments: Iterable[Comment]) -> None:
        document = self.document
        document.comments = list(comments)
        document.files += files_for_comments(document.files, document.comments, self.review.since_review)
        document.forget_lines()

    def _intro(self, width: int) -> list[Line]:
        nothing = "Nothing has changed" + " since your last review. L shows all the work" * self.review.since_review
        notes = [*self.review.notes, *[f"{nothing}."] * (not self.review.files)]
        return [(Span(row, BOLD),) for note in notes for row in wrap(one_line(note), width)]

    @property
    def _unsent(self) -> int:
        return self._unsaved + sum(comment.sent_at is None for comment in self.document.comments)

    @property
    def warning(self) -> str:
        """What the user should know before the work is accepted or merged."""
        unread = self._unseen.unread + len(self.review.read) - len(self.document.read)
        return "; ".join(filter(None, [self._unsent_warning, *self._unseen._replace(unread=max(0, unread)).warnings()]))

    @property
    def _unsent_warning(self) -> str:
        unsent = self._unsent
        return f"{counted(unsent, 'comment')} {'has' if unsent == 1 else 'have'} not been sent" if unsent else ""

    def _own_keys(self) -> list[ViewKey]:
        return [
            *super()._own_keys(),
            ViewKey("enter", "Open a fold, or comment on the line; so does a click", [self._enter]),
            ViewKey("c", "Comment on the line; Ctrl-J starts a new line", [self._ask_comment]),
            ViewKey(
                ". ,", "Go to the next or the previous comment", [partial(self._go_to_comment, n) for n in (1, -1)]
            ),
            ViewKey("x", "Remove the comment", [self._ask_remove]),
            ViewKey("S", "Send the comments to the agent, and finish the review", [self._ask_send]),
            ViewKey("r", "Mark the file as read and go to the next unread one, or unmark it", [self._mark_read]),
            ViewKey("F", "Finish the review without sending anything", [self._finish]),
            ViewKey("L", "Show only what has changed since the last review, or all", [self._switch_since]),
            ViewKey("R", "Load the work as it is now", [lambda: self._reload(self.review.since_review)]),
            ViewKey("C", "Accept the task that waits, as it is shown", [self._ask_accept]),
            ViewKey("M", "Merge the work, as it is shown", [self._ask_merge]),
            ViewKey("P", "Open or update a pull request with the work, as it is shown", [self._ask_pull_request]),
            ViewKey("U", "Sync: bring the branch up to date with its base on the remote", [self._ask_sync]),
        ]

    def _arranged(self, given: list[tuple[str, str]]) -> list[tuple[str, str]]:
        review, document = self.review, self.document
        file, row = document.file, document.cursor.row
        on_fold = file is not None and row != ABOVE_ROWS and file[row].kind == "fold"
        keys = [("enter", "open") if on_fold else ("c", "comment"), ("r", "read"), ("f", "files")]
        keys += [("S", f"send {self._unsent}")] * bool(self._unsent) + [("x", "remove")] * bool(document.comment)
        can_merge = bool(review.branch) and not (review.landed or self._accepted)
        keys += [("C", "accept")] if self._task else [("M", "merge")] * can_merge
        keys += [("L", "all" if review.since_review else "what’s new")] * (review.reviewed_at is not None)
        keys += [one for one in given if one[0] != "M"] + [("P", "pull request")] * (can_merge and not self._task)
        return [*keys, ("J", "next change"), ("/", "search")]

    def _progress(self) -> list[str]:
        read, comments = len(self.document.read), len(self.document.comments)
        return [f"✓{read}"] * bool(read) + [f"◆{comments}"] * bool(comments)

    def _bottom(self, width: int) -> list[Line]:
        stale = Span(" The work has changed since this was loaded. R loads it again.", self._palette.waiting, "R")
        return [*[(stale,)] * self._is_stale, *super()._bottom(width)]

    def draw(self, width: int, height: int) -> list[Line]:
        if time.monotonic() >= self._next_look and not self._unanswered:
            self._look_for_changes()
        self.drawn = self.review
        return super().draw(width, height)

    # Requests

    def _request(
        self, ask: Callable[[], _Result], done: Callable[[_Result], None], failed: Callable[[str], None] | None = None
    ) -> None:
        def answered(then: Callable[[], None]) -> None:
            self._unanswered -= 1
            then()

        def refused(error: Exception) -> None:
            problem = str(error)
            if isinstance(error, CcmuxError) and error.problem in ("tree_changed", "task_work_changed"):
                self._is_stale, problem = True, error.cause
            failed(problem) if failed else self.tell(problem, problem=True)

        def work(earlier: threading.Thread | None) -> None:
            if earlier:
                earlier.join()
            try:
                self._later(partial(answered, partial(done, ask())))
            except (CcmuxError, OSError) as error:
                self._later(partial(answered, partial(refused, error)))

        self._unanswered, self._requests_made = self._unanswered + 1, self._requests_made + 1
        self._last_request = threading.Thread(target=work, args=(self._last_request,), name="review", daemon=True)
        self._last_request.start()

    def _look_for_changes(self) -> None:
        """It asks, since no event tells of a file that a person or a running turn has edited."""
        client, (name, _, cwd), review = self._client, self._target, self.review
        began, requests_made, self._next_look = time.monotonic(), self._requests_made, math.inf

        def take(found: tuple[list[Comment], TaskInfo | None, str | None] | None) -> None:
            now = time.monotonic()
            self._next_look = now + max(_MIN_LOOK_INTERVAL_S, min(30.0, _REST_FACTOR * (now - began)))
            if found and requests_made == self._requests_made:
                comments, self._task, tree = found
                self._is_stale = tree != review.tree
                if not self._is_stale and comments != self.document.comments:  # or their lines are not the shown ones
                    self._set_comments(comments)

        def look() -> None:
            try:
                if accepted := self._accepted:
                    self._later(partial(self._follow, client.task(accepted)))
                    return
                comments, task = client.comments(name, cwd=cwd), waiting_task(client, review)
                self._later(partial(take, (comments, task, client.diff(name, stat=True, cwd=cwd).tree)))
            except (CcmuxError, OSError):  # the server may be restarting, and a key's own request reports an error
                self._later(partial(take, None))

        threading.Thread(target=look, name="review changes", daemon=True).start()

    def _follow(self, task: TaskInfo) -> None:
        """Says what has come of the task that was accepted."""
        self._next_look = time.monotonic() + _FOLLOW_INTERVAL_S
        if task.state is TaskState.CHECKING:
            return
        self._accepted, is_done = None, task.state is TaskState.DONE
        if has_landed(task):
            self.review, self._next_look = replace(self.review, landed=True), math.inf
            self.tell(f"Task {task.id} is merged into {task.target}")
        elif is_with_forge(task) and task.pull_request and not task.waits_for_user:
            self.tell(f"Task {task.id} has the pull request {pull_request_words(task.pull_request)}")
        else:
            why = f": {without_commands(task.reason)}" if task.reason else ""
            self.tell(f"Task {task.id} is {task.state.replace('_', ' ')}{why}", problem=not is_done)

    @property
    def _tree(self) -> str:
        return self.review.tree or ""

    def _reload(self, since_review: bool) -> None:
        self._request(partial(load_review, self._client, self._target, since_review=since_review), self._take)

    def _switch_since(self) -> None:
        if self.review.reviewed_at is None:
            self.tell("There has been no review yet. S or F finishes this one")
        else:
            self._reload(not self.review.since_review)

    def _leave(self) -> None:
        if self._unanswered:
            self.form = Form("The server has not answered yet. Leave?", "leave", super()._leave, declining="stay")
        elif self._draft and self._draft.text.strip():
            self.form = Form("Leave, and lose the comment that you began?", "leave", super()._leave, declining="stay")
        else:
            super()._leave()

    # Reading

    def _enter(self) -> None:
        document, (name, _, cwd) = self.document, self._target
        file, (number, index, _line) = document.file, document.cursor
        if file is None or index == ABOVE_ROWS or (fold := file[index]).kind != "fold":
            return self._ask_comment()

        def open_fold(text: str) -> None:
            if file not in document.files or index >= len(file) or file[index] != fold:
                return
            self._texts[file.path], rows = text, len(file)
            file.open_fold(index, text, _FOLD_STEP_LINES)
            document.forget_lines()

            def shifted(place: DiffPlace) -> DiffPlace:
                if place.file != number or place.row < index:
                    return place
                return DiffPlace(number, min(place.row + (len(file) - rows) * (place.row > index), len(file) - 1))

            document.top, document.cursor, document.shown = shifted(document.top), shifted(document.cursor), []

        if file.path in self._texts:
            return open_fold(self._texts[file.path])
        return self._request(
            partial(self._client.file_text, name, self._tree, from_wire(file.path), cwd=cwd), open_fold
        )

    def _mark_read(self) -> None:
        document, (name, _, cwd) = self.document, self._target
        if (file := document.file) is None or file.is_unchanged:
            return

        def show(is_read: bool) -> None:
            document.read = {*document.read, file.path} if is_read else {*document.read} - {file.path}
            document.forget_lines()

        def failed(problem: str) -> None:
            show(not read)
            self.tell(problem, problem=True)

        show(read := file.path not in document.read)
        mark = partial(self._client.mark_read, name, self._tree, [from_wire(file.path)], read=read, cwd=cwd)
        self._request(mark, lambda _: None, failed)
        unread = [at for at, one in enumerate(document.files) if not (one.path in document.read or one.is_unchanged)]
        if read and unread:
            document.go_to(DiffPlace(next((at for at in unread if at > document.cursor.file), unread[0])))
        elif read:
            self.tell("You have read every file")

    def _finish(self) -> None:
        finish = partial(self._client.finish_review, self._target.name, self._tree, cwd=self._target.cwd)
        self._request(
            finish, lambda _: self._finished("; ".join(filter(None, ("Finished the review", self._unsent_warning))))
        )

    def _finished(self, what: str) -> None:
        self.review = replace(self.review, reviewed_at=time.time())
        self.tell(f"{what}. L shows what changes from now on")

    # Comments

    def _go_to_comment(self, step: int) -> None:
        if not self.document.go_to_comment(step):
            self.tell("There is no comment yet; c makes one")

    def _ask_comment(self) -> None:
        file, index, tree = self.document.file, self.document.cursor.row, self._tree
        if file is None or index == ABOVE_ROWS or self._is_in_list or not (place := file.line_to_comment_on(index)):
            is_removed = file is not None and index != ABOVE_ROWS and file[index].kind == "removed"
            return self.tell(
                "Only lines that are still there take a comment here; L shows all"
                if is_removed
                else "Move to a line to comment on it"
            )
        (side, line), (name, _, cwd) = place, self._target
        field = self._draft = self._draft or Field("Comment", placeholder="Ctrl-J starts a new line", multiline=True)

        def added(comment: Comment) -> None:
            self._unsaved -= 1
            if tree == self._tree:  # the answer has the line as it is now, which may not be as it is shown
                comment = replace(comment, path=file.path, line=line, outdated=False)
            self._set_comments([*(one for one in self.document.comments if one.id != comment.id), comment])

        def failed(problem: str) -> None:
            self._unsaved -= 1
            self._draft = field.kept_with(self._draft)
            if self.form is None and self._draft is field:
                self.form, form.problem = form, problem
            else:
                self.tell(f"{problem}. The comment’s text is kept for the next c", problem=True)

        def submit() -> None:
            self._draft = None
            if text := field.text.strip():
                # The same text for the same line has the same key, so a second try cannot store it twice.
                key = hashlib.sha256(self._key_seed + ascii((tree, file.path, place, text)).encode()).hexdigest()[:16]
                add = partial(self._client.add_comment, name, from_wire(file.path), line, text, side=side)
                self._unsaved += 1
                self._request(partial(add, tree=tree, key=key, cwd=cwd), added, failed)

        title = f"Comment on {'old ' * (side == 'old')}line {line} of {safe_name(file.path)}"
        self.form = form = Form(title, "save", submit, [field], declining="keep as a draft")
        return None

    def _ask_remove(self) -> None:
        if (comment := self.document.comment) is None:
            return self.tell("There is no comment here; . goes to the next")

        def removed(_: object) -> None:
            self._key_seed = os.urandom(8)
            self._set_comments(one for one in self.document.comments if one.id != comment.id)

        remove = partial(self._client.remove_comments, self._target.name, [comment.id], cwd=self._target.cwd)
        submit = partial(self._request, remove, removed)
        self.form = Form(f"Remove the comment “{one_line(comment.text, 40)}”?", "remove", submit)
        return None

    def _ask_send(self) -> None:
        if not self._unsent:
            return self.tell("There is no comment to send. F finishes the review without one")
        send = partial(self._client.send_comments, self._target.name, tree=self._tree, cwd=self._target.cwd)

        def sent(found: tuple[list[Comment], tuple[str, ...]]) -> None:
            times, self._key_seed = {one.id: one.sent_at or time.time() for one in found[0]}, os.urandom(8)
            self._set_comments(replace(one, sent_at=times.get(one.id, one.sent_at)) for one in self.document.comments)
            self._finished("; ".join([f"Sent {counted(len(times), 'comment')}", *found[1]]))

        submit = partial(self._request, lambda: (send(), self._client.notes), sent)
        self.form = Form(f"Send {counted(self._unsent, 'comment')} to the agent?", "send", submit)
        return None

    # Accepting, merging and pushing

    def _ask_accept(self) -> None:
        if (task := self._task) is None:
            return self.tell("No task waits for this work to be accepted")

        def accepted(_: object) -> None:
            self._task, self._accepted, self._next_look = None, task.id, 0.0
            self.tell(f"Task {task.id} is accepted")

        submit = partial(self._request, partial(self._client.accept_task, task.id, tree=self._tree), accepted)
        self.form = accept_form(task, task.id, self.warning, submit)
        return None

    def _ask_merge(self) -> None:
        review, (name, label, cwd), tree = self.review, self._target, self._tree
        if not review.branch or review.landed:
            return self.tell("This is merged already" if review.landed else f"{label} has no worktree of its own")
        message, squash = Field("Message", "", "for uncommitted files"), Switch("Squash", "land it as one commit")

        def merged(result: Merged) -> None:
            self.review = replace(self.review, landed=True)
            self.tell(merge_result(result))

        def submit() -> None:
            merge = partial(self._client.merge, name, message=message.text.strip() or None, squash=squash.on)
            self.tell(f"Merging {label}…")
            self._request(partial(merge, tree=tree, cwd=cwd), merged)

        self.form = Form(f"Merge {label}", "merge", submit, [message, squash], problem=self.warning)
        return None

    def _ask_pull_request(self) -> None:
        review, (name, label, cwd), tree = self.review, self._target, self._tree
        if not review.branch or review.landed:
            return self.tell("This is merged already" if review.landed else f"{label} has no worktree of its own")
        message = Field("Message", "", "for uncommitted files, and the title of a new one")
        draft = Switch("Draft", "open a new one as a draft")

        def pushed(result: Pushed) -> None:
            said = push_result(result)
            self.tell("; ".join([said[:1].upper() + said[1:], one_line(result.pull_request.url), *result.notes]))

        def submit() -> None:
            push = partial(self._client.pr, name, message=message.text.strip() or None, draft=draft.on)
            self.tell(f"Checking and pushing {label}…")
            self._request(partial(push, tree=tree, cwd=cwd), pushed)

        title = f"Open or update the pull request of {label}"
        self.form = Form(title, "push", submit, [message, draft], problem=self.warning)
        return None

    def _ask_sync(self) -> None:
        name, label, cwd = self._target
        if not self.review.branch:
            return self.tell(f"{label} has no worktree of its own")

        def synced(result: Synced) -> None:
            self.tell("; ".join([sync_result(result), *result.notes]))
            self._next_look = 0.0

        def submit() -> None:
            self.tell(f"Syncing {label}…")
            self._request(partial(self._client.sync, name, cwd=cwd), synced)

        self.form = Form(f"Fetch, and bring {label} up to date with its base on the remote?", "sync", submit)
        return None


def accept_form(task: TaskInfo, name: str, warning: str, submit: Callable[[], None]) -> Form:
    then = after_accepting(task)
    said = "; ".join(filter(None, [warning, then and f"after this, {then}"]))
    return Form(f"Accept task {name}: {task.title}?", "accept it", submit, problem=said, declining="leave it")


def merge_result(merged: Merged) -> str:
    if merged.already:
        return "; ".join([f"{merged.target} has all the work of {merged.branch} already", *merged.notes])
    checked = "the check passed" if merged.check else "there is no check"
    landed = f"Merged {merged.branch} into {merged.target}: {counted(merged.commits, 'commit')}"
    return "; ".join([landed, checked, *merged.notes])
