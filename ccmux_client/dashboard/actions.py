"""What the user can do to a session. Each request runs on a thread, so that a slow one holds up nothing."""

import os
import shlex
import shutil
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux.terminal.colours import Colours
from ccmux.wire.messages.git.worktrees import Changes, Diff
from ccmux.wire.messages.preview import MarkSeen
from ccmux_client.client import Client, PooledClient
from ccmux_client.dashboard.view import texts
from ccmux_client.dashboard.view.state import DashboardState
from ccmux_client.model.answers import AnswerChoice, ShownRequest
from ccmux_client.model.hosts import HostGroup
from ccmux_client.model.labels import name_of
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.pager import Pager

Result = TypeVar("Result")


class Actions:
    def __init__(
        self,
        state: DashboardState,
        hosts: HostGroup,
        colours: Colours | None,
        later: Callable[[Callable[[], None]], None],
    ) -> None:
        """`later` runs a function on the dashboard's own thread, and then draws."""
        self.unsent: list[str] = []
        """The sessions that have yet to take a prompt, which would be lost with the dashboard."""
        self._state = state
        self._hosts = hosts
        self._colours = colours
        self._later = later
        self._drafts: dict[SessionKey, Field] = {}

    def answer(self, info: SessionInfo, shown: ShownRequest, choice: AnswerChoice) -> None:
        done = {"approve": "Approved", "deny": "Denied"}.get(str(choice), "Answered")
        self._do(info, lambda client: shown.answer(client, choice), done)

    def interrupt(self, info: SessionInfo) -> None:
        self._do(info, lambda client: client.interrupt(info.uid), "Interrupted")

    def mark_seen(self, info: SessionInfo) -> None:
        self._run(info.host, lambda client: client.pool.request(MarkSeen(session=info.uid)))

    def resume(self, info: SessionInfo) -> None:
        self._do(info, lambda client: client.resume(info.uid), "Resumed")

    def send(self, info: SessionInfo) -> None:
        """What was typed is kept until the agent has taken it, whatever goes wrong."""
        key, name = key_of(info), name_of(info)
        draft = self._drafts.setdefault(key, Field("›", multiline=True))

        def submit() -> None:
            if text := draft.text.strip():
                del self._drafts[key]
                self.unsent.append(name)
                self._state.show_message(
                    f"{name} gets the prompt when its turn ends" if info.state.busy else f"Sending to {name}…"
                )
                self._run(info.host, lambda client: client.send(info.uid, text), sent, failed)

        def sent(_: object) -> None:
            self.unsent.remove(name)
            self._state.show_message(f"Sent to {name}")

        def failed(problem: str) -> None:
            self.unsent.remove(name)
            if (kept := self._drafts.setdefault(key, draft)) is not draft:
                kept.insert("\n" * bool(kept.text) + draft.text)
            self._state.show_message(f"Not sent: {problem}. Your prompt is kept under s.", problem=True)

        self._state.form = Form(f"Prompt for {name}", "send", submit, [draft])

    def rename(self, info: SessionInfo) -> None:
        def submit() -> None:
            name = form.fields[0].text.strip() or info.name
            self._run(info.host, lambda client: client.rename(info.uid, name), failed=partial(self._reopen, form))

        self._state.form = form = Form(f"Rename {name_of(info)}", "rename", submit, [Field("Name", "", info.name)])

    def kill(self, info: SessionInfo) -> None:
        def killed(resume: str | None) -> None:
            hint = f". To continue its conversation: {resume}" if resume else ""
            self._state.show_message(f"Removed {name_of(info)}{hint}", seconds=60 if resume else None)

        verb = "remove" if info.state is State.EXITED else "kill"
        submit = partial(self._run, info.host, lambda client: client.kill(info.uid), killed)
        self._state.form = Form(f"{verb.title()} {name_of(info)}?", verb, submit)

    def diff(self, info: SessionInfo) -> None:
        def show(changes: Changes) -> None:
            if not changes.files:
                self._state.show_message(f"{name_of(info)} has changed nothing")
            elif not (self._state.form or self._state.pager):
                text = partial(texts.changes_text, changes, self._state.palette)
                self._state.pager = Pager(f"What {name_of(info)} has changed", text)

        self._run(info.host, lambda client: client.pool.request(Diff(session=info.uid)), show)

    def start(self, like: SessionInfo | None) -> None:
        """The form suggests the selected session's agent, folder and host."""
        from ccmux_client.model.agents import known_agents  # slow to load

        host = like.host if like else self._hosts.names[0]
        agent = (like and like.agent) or next(filter(shutil.which, () if host else known_agents().values()), "")
        fields = [
            Field("Command", agent, "your shell"),
            Field("Folder", like.cwd if like else "", "your home" if host else "this one"),
            Field("Worktree", "", "none; name a branch to get one"),
            Field("Name", "", "after the folder"),
            *([Field("Host", host or "", "this machine")] if len(self._hosts.names) > 1 else []),
        ]

        def submit() -> None:
            command, folder, branch, name, *chosen = (from_wire(field.text.strip()) for field in fields)
            where = (chosen[0] or None) if chosen else host
            try:
                words = shlex.split(command)
            except ValueError:
                return self._reopen(form, "the command has an unclosed quote or ends in \\; fix it")
            if where not in self._hosts.names:
                return self._reopen(form, f"the hosts are {', '.join(filter(None, self._hosts.names))}; name one")

            def new(client: Client) -> SessionInfo:
                cwd = (folder if where else os.path.expanduser(folder)) or None
                return client.new(words, name=name or None, cwd=cwd, worktree=branch or None, colours=self._colours)

            def started(info: SessionInfo) -> None:
                self._state.listing.filter, self._state.expected = "", SessionKey(where, info.uid)

            return self._run(where, new, started, partial(self._reopen, form))

        self._state.form = form = Form("New session", "start", submit, fields)

    def _reopen(self, form: Form, problem: str) -> None:
        if self._state.form:
            self._state.show_message(problem, problem=True)
        else:
            self._state.form, form.problem = form, problem

    def _do(self, info: SessionInfo, request: Callable[[PooledClient], object], done: str) -> None:
        self._run(info.host, request, lambda _: self._state.show_message(f"{done} {name_of(info)}", seconds=1.0))

    def _run(
        self,
        host: str | None,
        request: Callable[[PooledClient], Result],
        done: Callable[[Result], None] = lambda _: None,
        failed: Callable[[str], None] | None = None,
    ) -> None:
        def work() -> None:
            try:
                self._later(partial(done, request(self._hosts.client(host))))
            except (CcmuxError, OSError) as error:
                self._later(partial(failed or partial(self._state.show_message, problem=True), str(error)))

        threading.Thread(target=work, name="request", daemon=True).start()
