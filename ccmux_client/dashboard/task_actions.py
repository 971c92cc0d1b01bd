"""Queues and shows tasks, and sends the requests that act on one."""

import itertools
import os
import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ccmux.base.text import from_wire
from ccmux.events import SessionInfo, TaskInfo
from ccmux.wire.preview import MarkTaskSeen
from ccmux.wire.tasks import Task
from ccmux_client.client import PooledClient
from ccmux_client.dashboard.report import open_report
from ccmux_client.dashboard.requests import RequestRunner
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.dashboard.task_views import task_text
from ccmux_client.model.labels import full_name, name_of
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.form import Field, Form, Switch
from ccmux_client.widgets.pager import Pager

TaskMethod = Callable[[PooledClient, str], object]

_BRANCH_WORDS, _BRANCH_CHARACTERS = 4, 28
_MERGE_OR_PULL_REQUEST = "the work is either merged or goes into a pull request; choose one"
_NOTES_DURATION_S = 15
_FILLER_WORDS = frozenset(["a", "an", "the", "to", "please"])


class QueueActions:
    def __init__(self, state: DashboardState, requests: RequestRunner) -> None:
        self._state = state
        self._requests = requests
        self._drafts: dict[SessionKey | None, Field] = {}
        """What was typed is kept until it is queued. None stands for a new worktree."""
        self._command, self._check, self._review, self._merge, self._pr = "", "", "", False, False
        """Those of the last task in a new worktree, since the next is likely to have the same."""

    def queue_for(self, info: SessionInfo) -> None:
        key, folder = key_of(info), from_wire(info.worktree or info.project)
        prompt, check, merge = self._draft(key), _check_field(""), _merge_field(False)
        pr, review = _pull_request_field(False), _review_field("")

        def add(client: PooledClient) -> Task:
            return client.add_task(prompt.text, to=info.uid, **_terms(check, merge, pr, review))

        def submit() -> None:
            if merge.on and pr.on:
                return self._requests.reopen(form, _MERGE_OR_PULL_REQUEST)
            return self._submit(form, key, info.host, folder, add)

        fields = [prompt, check, *([merge, pr, review] if info.worktree else [])]
        self._state.form = form = Form(f"Queue a task for {name_of(info)}", "queue", submit, fields)

    def queue_in_worktree(self, like: SessionInfo | None) -> None:
        """The form suggests the selected session's repository and host."""
        hosts = self._requests.hosts
        host = like.host if like else hosts[0]
        prompt, branch = self._draft(None), Field("Branch")
        folder = Field("Folder", (like.repository or like.project) if like else "", "your home" if host else "this one")
        command = Field("Command", self._command, "tasks.run in the config")
        check, merge = _check_field(self._check), _merge_field(self._merge)
        pr, review = _pull_request_field(self._pr), _review_field(self._review)
        machine = Field("Host", host or "", "this machine")

        def suggest_branch() -> None:
            branch.placeholder = self._free_branch(prompt.text) if prompt.text.strip() else "after the prompt"

        def submit() -> None:
            where, cwd = machine.text.strip() or None, from_wire(folder.text.strip())
            try:
                words = shlex.split(command.text)
            except ValueError:
                return self._requests.reopen(form, "the command has an unclosed quote or ends in \\; fix it")
            if where not in hosts:
                return self._requests.reopen(form, f"the hosts are {', '.join(filter(None, hosts))}; name one")
            if merge.on and pr.on:
                return self._requests.reopen(form, _MERGE_OR_PULL_REQUEST)
            self._command, self._check, self._review = command.text, check.text, review.text
            self._merge, self._pr = merge.on, pr.on
            place = (cwd if where else os.path.expanduser(cwd)) or None
            name, terms = branch.text.strip() or branch.placeholder, _terms(check, merge, pr, review)

            def add(client: PooledClient) -> Task:
                return client.add_task(prompt.text, worktree=name, run=words, cwd=place, **terms)

            return self._submit(form, None, where, place, add)

        fields = [prompt, merge, pr, branch, folder, command, check, review, *([machine] if len(hosts) > 1 else [])]
        self._state.form = form = Form("Queue a task in a new worktree", "queue", submit, fields, suggest_branch)
        suggest_branch()

    def view(self, task: TaskInfo, keys: Mapping[str, tuple[str, Callable[[], None]]]) -> None:
        def show(whole: Task) -> None:
            text = partial(task_text, whole, self._state.palette)
            self._state.open_page(Pager(f"Task {_id_of(task)}", text, keys=keys))

        self._requests.run(task.host, lambda client: client.task(task.id), show)

    def report(self) -> None:
        open_report(self._state, self._requests)

    def cancel(self, task: TaskInfo) -> None:
        if task.state.ended:
            self._state.show_message(f"Task {_id_of(task)} has ended already")
        else:
            self.confirm(task, "cancel", PooledClient.cancel_task, "is cancelled")

    def retry(self, task: TaskInfo) -> None:
        self.request(task, PooledClient.retry_task, "is queued again")

    def mark_seen(self, task: TaskInfo) -> None:
        self._requests.run(task.host, lambda client: client.pool.request(MarkTaskSeen(id=task.id)))

    def confirm(self, task: TaskInfo, verb: str, method: TaskMethod, outcome: str) -> None:
        """As `request`, once the user has said yes."""
        submit = partial(self.request, task, method, outcome)
        question = f"{verb.title()} task {_id_of(task)}: {task.title}?"
        self._state.form = Form(question, f"{verb} it", submit, declining="leave it")

    def request(self, task: TaskInfo, method: TaskMethod, outcome: str) -> None:
        """Calls a method of the client with the task's id, and then says that the task has this outcome."""
        self._state.pager = None
        said = f"Task {_id_of(task)} {outcome}"
        self._requests.run(
            task.host, lambda client: method(client, task.id), lambda _: self._state.show_message(said, seconds=1.0)
        )

    def _draft(self, key: SessionKey | None) -> Field:
        return self._drafts.setdefault(key, Field("Prompt", multiline=True))

    def _submit(
        self,
        form: Form,
        key: SessionKey | None,
        host: str | None,
        folder: str | None,
        add: Callable[[PooledClient], Task],
    ) -> None:
        prompt = form.fields[0]

        def failed(problem: str) -> None:
            self._drafts[key] = prompt.kept_with(self._drafts.get(key))
            self._requests.reopen(form, problem)

        def queued(task: Task) -> None:
            text = "; ".join([f"Queued task {full_name(host, task.id)}", *task.notes])
            self._state.show_message(text, seconds=_NOTES_DURATION_S if task.notes else None)

        if prompt.text.strip():
            self._drafts.pop(key, None)
            self._requests.run(host, add, queued, failed, folder=folder)

    def _free_branch(self, prompt: str) -> str:
        """Its first words, and a number if a session or a task has that branch."""
        words = [word for word in re.findall(r"[^\W_]+", prompt[:200].casefold()) if word not in _FILLER_WORDS]
        name = "-".join(words[:_BRANCH_WORDS])[:_BRANCH_CHARACTERS].strip("-") or "task"
        taken = {info.branch for info in self._state.listing.all} | {task.branch for task in self._state.tasks.all}
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(one for one in names if one not in taken)


def _id_of(task: TaskInfo) -> str:
    return full_name(task.host, task.id)


def _check_field(command: str) -> Field:
    return Field("Check", command, "the repository’s")


def _merge_field(on: bool) -> Switch:
    return Switch("Merge", "commit and merge it once the check has passed", on=on)


def _pull_request_field(on: bool) -> Switch:
    return Switch("PR", "land it as a pull request, and follow that", on=on)


def _review_field(reviewer: str) -> Field:
    return Field("Review", reviewer, "none; me, or an agent’s command")


def _terms(check: Field, merge: Switch, pr: Switch, review: Field) -> dict[str, Any]:
    """The keyword arguments for `Client.add_task` that both forms have."""
    return {"check": check.text.strip() or None, "merge": merge.on, "pr": pr.on, "review": review.text.strip() or ()}
