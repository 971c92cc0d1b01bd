"""Shows what a session has changed, and merges it, undoes it or clears it away.

A question opens at its key, and never when a slow request ends: by then the user's keys are meant for something else.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ccmux.base.text import counted, from_wire, one_line, without_colours
from ccmux.errors import CcmuxError, CheckFailed, MergeConflict
from ccmux.events import SessionInfo, TaskInfo
from ccmux.wire.merging import Merged
from ccmux.wire.turns import TurnInfo, Undone
from ccmux.wire.worktrees import Changes, WorktreeInfo, WorktreeRemoved
from ccmux_client.client import PooledClient
from ccmux_client.dashboard import texts
from ccmux_client.dashboard.requests import RequestRunner, Result
from ccmux_client.dashboard.state import DashboardState, MergeFailure
from ccmux_client.model.diff_loading import LoadedReview, ReviewTarget, load_review
from ccmux_client.model.diff_rows import diff_files
from ccmux_client.model.labels import full_name, name_of
from ccmux_client.model.remedies import worded
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.model.task_list import TaskKey
from ccmux_client.model.task_table import is_with_forge
from ccmux_client.widgets.diff_view import DiffView
from ccmux_client.widgets.form import Field, Form, Switch
from ccmux_client.widgets.review_view import ReviewView, accept_form, merge_result

_Keys = dict[str, tuple[str, Callable[[], None]]]

_PROMPT_OUTPUT_CHARACTERS = 4000
_SUBJECT_CHARACTERS = 72
_RESULT_DURATION_S = 15


class ReviewActions:
    def __init__(self, state: DashboardState, requests: RequestRunner, send: Callable[[SessionInfo], None]) -> None:
        self._state = state
        self._requests = requests
        self._send = send
        self._shown: dict[SessionKey | TaskKey, ReviewView] = {}
        """The latest review that the user was shown. Its tree is all that a merge or an accept may then land."""

    def diff(self, info: SessionInfo) -> None:
        keys: _Keys = {"s": ("send a prompt", partial(self._send, info))}
        if info.worktree:
            keys["M"] = ("merge", partial(self.merge, info))
        self._review(info.host, ReviewTarget(info.uid, name_of(info)), keys, key_of(info))

    def task_diff(self, task: TaskInfo) -> None:
        """For a task that has no session. Unless it waits to be accepted or merged, its diff can only be read."""
        label = f"task {full_name(task.host, task.id)}"

        def show(changes: Changes) -> None:
            intro = partial(texts.notes_text, changes)
            if changes.files:
                view = DiffView(f"What {label} has changed", diff_files(changes), intro, self._state.palette)
                self._state.open_page(view)
            else:
                self._state.show_message("; ".join([f"The {label} has changed nothing", *changes.notes]))

        if (task.can_accept or is_with_forge(task)) and task.branch and task.repository:
            self._review(
                task.host, ReviewTarget(task.branch, label, from_wire(task.repository)), {}, TaskKey(task.host, task.id)
            )
        else:
            self._requests.run(task.host, lambda client: client.task_diff(task.id), show)

    def _review(self, host: str | None, target: ReviewTarget, keys: _Keys, of: SessionKey | TaskKey) -> None:
        state, requests = self._state, self._requests

        def show(loaded: LoadedReview) -> None:
            view = ReviewView(requests.client(host), target, loaded, state.palette, requests.later, keys)
            if not loaded.files:
                state.show_message("; ".join([f"{target.label} has changed nothing", *loaded.review.notes]))
            if not loaded.files or state.open_page(view):
                self._shown[of] = view

        requests.run(host, partial(load_review, target=target), show)

    def turn(self, info: SessionInfo, number: int | None = None) -> None:
        """By default the latest. Its page takes the place of the one that is open now."""
        before = self._state.pager

        def read(client: PooledClient) -> tuple[list[TurnInfo], TurnInfo, Changes | str]:
            if not (turns := client.turns(info.uid)):
                raise CcmuxError(f"{name_of(info)} has had no turn yet")
            turn = next((one for one in turns if one.number == number), turns[-1])
            try:
                return turns, turn, client.diff(info.uid, turn=turn.number)
            except CcmuxError as error:  # the others can still be reached from its page
                return turns, turn, worded(error, "dashboard")

        def show(found: tuple[list[TurnInfo], TurnInfo, Changes | str]) -> None:
            turns, turn, changes = found
            at = turns.index(turn)
            near = {"[": ("earlier", turns[:at][-1:]), "]": ("later", turns[at + 1 : at + 2])}
            keys: _Keys = {
                key: (meaning, partial(self.turn, info, others[0].number))
                for key, (meaning, others) in near.items()
                if others
            }
            if turn.files_changed and not turn.undone:
                keys["u"] = ("undo it", partial(self.undo, info, turn.number))
            keys["s"] = ("send a prompt", partial(self._send, info))
            title = f"Turn {turn.number} of {name_of(info)}{', undone' * turn.undone}"
            files = diff_files(changes) if isinstance(changes, Changes) else []
            view = DiffView(title, files, partial(texts.turn_text, turn, changes), self._state.palette, keys)
            self._state.open_page(view, instead_of=before)

        self._requests.run(info.host, read, show)

    def undo(self, info: SessionInfo, number: int | None = None) -> None:
        def undone(result: Undone) -> None:
            if result.files or result.skipped:
                self._tell(f"Undid turn {result.turn} of {name_of(info)}", result, "U takes that back")
            else:
                self._state.show_message(f"Turn {result.turn} left nothing to put back; D shows the earlier ones")

        title = f"Undo {'the latest turn' if number is None else f'turn {number}'} of {name_of(info)}?"
        self._confirm(title, "put its files back", info, lambda client: client.undo(info.uid, turn=number), undone)

    def restore(self, info: SessionInfo) -> None:
        def request(client: PooledClient) -> Undone:
            if not (saved := [turn.saved for turn in client.turns(info.uid) if turn.undone and turn.saved]):
                raise CcmuxError(f"no turn of {name_of(info)} is undone")
            return client.undo(info.uid, restore=max(saved))

        def restored(result: Undone) -> None:
            self._tell(f"Restored turn {result.turn} of {name_of(info)}", result)

        self._confirm(f"Take the latest undo of {name_of(info)} back?", "restore its files", info, request, restored)

    def merge(self, info: SessionInfo) -> None:
        if not self._has_worktree(info):
            return
        state, name = self._state, name_of(info)
        message, squash = Field("Message", "", "for uncommitted files"), Switch("Squash", "land it as one commit")
        titles = [task.title for task in state.tasks.of_session(info) if task.attempts]

        shown = self._shown.get(key_of(info))
        has_work = shown and (shown.drawn.files or shown.drawn.since_review) and not shown.drawn.landed
        tree, warning = shown.drawn.tree if shown and has_work else None, shown.warning if shown else ""

        def describe(found: tuple[Changes, WorktreeInfo, str | None]) -> None:
            nonlocal tree
            changes, worktree, suggested = found
            if state.form is not form:
                return
            tree, form.problem = tree or changes.tree, warning
            parts = [
                counted(worktree.ahead, "commit") if worktree.ahead else "",
                "uncommitted files" * bool(worktree.dirty),
            ]
            form.title = f"Merge {name} into {worktree.base}: {' and '.join(filter(None, parts)) or 'nothing new'}"
            message.placeholder = suggested or "only for a squash; by default its commits’"
            if files := worktree.conflicts:
                conflict = f"It conflicts in {counted(len(files), 'file')}: {', '.join(files[:3])}"
                form.problem = ". ".join(filter(None, (conflict, warning)))

        def cannot_describe(problem: str) -> None:
            if state.form is form and tree is None:
                state.form = None
                state.show_message(problem, problem=True)

        def request(client: PooledClient) -> Merged | CcmuxError:
            text = message.text.strip() or _standing(client, info, titles)[1]
            try:
                return client.merge(info.uid, message=text, squash=squash.on, tree=tree)
            except CcmuxError as error:
                if isinstance(error, MergeConflict | CheckFailed) or error.problem == "tree_changed":
                    return error
                raise

        def submit() -> None:
            if tree is None:
                self._requests.reopen(form, "Nothing is merged before this has said what would be")
                return
            state.pager = None
            self._requests.run(info.host, request, partial(self._end_merge, info), folder=_repository_of(info))

        def look(client: PooledClient) -> tuple[Changes, WorktreeInfo, str | None]:
            # The tree comes first, so that it holds nothing that is newer than the summary.
            return client.diff(info.uid, stat=True), *_standing(client, info, titles)

        state.form = form = Form(f"Merge {name}", "merge", submit, [message, squash], problem=warning)
        self._requests.run(info.host, look, describe, cannot_describe)

    def accept(self, task: TaskInfo) -> None:
        """After a review, it accepts only the work that was shown."""
        state, name = self._state, full_name(task.host, task.id)
        info = state.feed.get(task.uid, task.host) if task.uid else None
        shown = self._shown.get(key_of(info) if info else TaskKey(task.host, task.id))
        tree = shown.drawn.tree if shown and not shown.drawn.landed else None

        def request(client: PooledClient) -> CcmuxError | None:
            try:
                client.accept_task(task.id, tree=tree)
            except CcmuxError as error:
                if error.problem != "task_work_changed":
                    raise
                return error
            return None

        def answered(changed: CcmuxError | None) -> None:
            if changed is None:
                state.show_message(f"Task {name} is accepted", seconds=1.0)
                return
            state.show_message(worded(changed, "dashboard"), problem=True)
            self.diff(info) if info else self.task_diff(task)

        def submit() -> None:
            state.pager = None
            self._requests.run(task.host, request, answered)

        state.form = accept_form(task, name, shown.warning if shown else "", submit)

    def _end_merge(self, info: SessionInfo, result: Merged | CcmuxError) -> None:
        state, key, name = self._state, key_of(info), name_of(info)
        if isinstance(result, CcmuxError) and result.problem == "tree_changed":
            state.show_message(worded(result, "dashboard"), problem=True)
            self.diff(info)
            return
        self._shown.pop(key, None)
        if isinstance(result, Merged):
            state.show_message(merge_result(result), seconds=_RESULT_DURATION_S)
        elif isinstance(result, MergeConflict):
            state.merge_failures[key] = MergeFailure(info.state_since, result.detail, None)
            state.show_message(f"{result.cause}. s on {name} asks it to resolve that.", problem=True)
        else:
            output = without_colours(result.detail)[-_PROMPT_OUTPUT_CHARACTERS:].strip()
            prompt = f"After a rebase, {result.cause}. Find the cause and fix it. The output ends with:\n\n{output}"
            state.merge_failures[key] = MergeFailure(info.state_since, prompt, result.detail)
            state.show_message(f"{result.cause}. v on {name} shows the output, and s sends it.", problem=True)

    def clean_up(self, info: SessionInfo) -> None:
        def removed(result: WorktreeRemoved) -> None:
            kept = f"; its branch {result.branch} is kept" if result.branch and result.branch_kept else ""
            text = "; ".join([f"Removed {name_of(info)} and its worktree{kept}", *result.notes])
            self._state.show_message(text, seconds=_RESULT_DURATION_S if result.notes else None)

        def submit() -> None:
            request = partial(PooledClient.remove_worktree, name=info.uid, kill=True)
            self._state.show_message(f"Removing {name_of(info)} and its worktree…")
            self._start(f"{name_of(info)} is being removed", info, request, removed)

        if self._has_worktree(info):
            self._state.form = Form(f"Remove {name_of(info)} and its worktree, if no work is lost?", "remove", submit)

    def _has_worktree(self, info: SessionInfo) -> bool:
        if info.worktree is None:
            self._state.show_message(f"{name_of(info)} has no worktree of its own")
        return info.worktree is not None

    def _confirm(
        self,
        title: str,
        verb: str,
        info: SessionInfo,
        request: Callable[[PooledClient], Undone],
        done: Callable[[Undone], None],
    ) -> None:
        submit = partial(self._start, f"The files of {name_of(info)} are being put back", info, request, done)
        self._state.form = Form(title, verb, submit)

    def _start(
        self, what: str, info: SessionInfo, request: Callable[[PooledClient], Result], done: Callable[[Result], None]
    ) -> None:
        """For a request that would be cut short if the dashboard closed."""
        state = self._state

        def succeeded(result: Result) -> None:
            state.unfinished.remove(what)
            done(result)

        def failed(problem: str) -> None:
            state.unfinished.remove(what)
            state.show_message(problem, problem=True)

        state.pager = None
        state.unfinished.append(what)
        self._requests.run(info.host, request, succeeded, failed, folder=_repository_of(info))

    def _tell(self, what: str, result: Undone, *more: str) -> None:
        parts = [f"{what}: {counted(len(result.files), 'file')}"]
        parts += [f"{len(result.edited)} had been edited since, and that is saved too"] * bool(result.edited)
        parts += [f"could not put back {', '.join(result.skipped[:3])}"] * bool(result.skipped)
        text = "; ".join([*parts, *result.notes, *more])
        self._state.show_message(text, problem=bool(result.skipped), seconds=_RESULT_DURATION_S)


def _repository_of(info: SessionInfo) -> str:
    return from_wire(info.repository or info.project)


def _standing(client: PooledClient, info: SessionInfo, titles: Sequence[str]) -> tuple[WorktreeInfo, str | None]:
    """Its worktree, and a message for the uncommitted files if it has any: the first thing that it was asked."""
    found = [one for one in client.worktrees(cwd=_repository_of(info)) if one.path == info.worktree]
    if not found:
        raise CcmuxError(f"the worktree of {name_of(info)} has been removed")
    if not found[0].dirty:
        return found[0], None
    asked = [turn.prompt for turn in client.turns(info.uid) if turn.prompt and turn.files_changed and not turn.undone]
    return found[0], one_line([*(asked or titles), f"Work on {found[0].branch}"][0], _SUBJECT_CHARACTERS)
