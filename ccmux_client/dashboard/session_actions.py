"""What the user can do to a session."""

import os
import shlex
import shutil
from collections.abc import Callable
from functools import partial

from ccmux.base.text import from_wire
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux.terminal.colours import Colours
from ccmux.wire.driving import QueuePrompt, WithdrawnPrompt, WithdrawPrompt
from ccmux.wire.preview import MarkSeen
from ccmux_client.client import Client, PooledClient
from ccmux_client.dashboard.conversations import pick_conversation
from ccmux_client.dashboard.requests import RequestRunner
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.model.answers import AnswerChoice, ShownRequest
from ccmux_client.model.labels import is_busy, name_of
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.request import text_form


class SessionActions:
    def __init__(self, state: DashboardState, requests: RequestRunner, colours: Colours | None) -> None:
        self._state = state
        self._requests = requests
        self._colours = colours
        self._drafts: dict[SessionKey, Field] = {}

    def answer(self, info: SessionInfo, shown: ShownRequest, choice: AnswerChoice, *, with_reason: bool) -> None:
        done = {"approve": "Approved", "deny": "Denied"}.get(str(choice), "Answered")

        def submit(text: str | None) -> None:
            failed = partial(self._requests.reopen, form) if form and text else None
            self._do(info, lambda client: shown.answer(client, choice, text), done, failed)

        if form := text_form(shown, choice, with_reason, submit):
            self._state.form = form
        else:
            submit(None)

    def interrupt(self, info: SessionInfo) -> None:
        self._do(info, lambda client: client.interrupt(info.uid), "Interrupted")

    def mark_seen(self, info: SessionInfo) -> None:
        self._requests.run(info.host, lambda client: client.pool.request(MarkSeen(session=info.uid)))

    def resume(self, info: SessionInfo) -> None:
        def request(client: PooledClient) -> str:
            client.resume(info.uid)
            return ". ".join(client.notes)

        def resumed(notes: str) -> None:
            self._state.show_message(f"Resumed {notes or name_of(info)}", seconds=60 if notes else 1.0)

        self._requests.run(info.host, request, resumed, folder=from_wire(info.project))

    def send(self, info: SessionInfo) -> None:
        """What was typed is kept until the server holds it, whatever goes wrong."""
        key, name = key_of(info), name_of(info)
        draft = self._draft(key)
        if (failure := self._state.merge_failure(info)) and not draft.text:
            draft.insert(failure.prompt)
        unfinished = f"Your prompt for {name} is on its way to the server"

        def submit() -> None:
            if text := draft.text.strip().encode(errors="replace").decode():
                del self._drafts[key]
                self._state.unfinished.append(unfinished)
                request = QueuePrompt(session=info.uid, text=text, id=os.urandom(8).hex())
                self._requests.run(info.host, lambda client: client.pool.request(request), held, failed)

        def held(_: object) -> None:
            self._state.unfinished.remove(unfinished)
            waits = is_busy(info) or info.confirmation or info.queued
            self._state.show_message(f"Queued for {name}; w withdraws it" if waits else f"Sent to {name}")

        def failed(problem: str) -> None:
            self._state.unfinished.remove(unfinished)
            self._drafts[key] = draft.kept_with(self._drafts.get(key))
            self._state.show_message(f"Not sent: {problem}. Your prompt is kept under s.", problem=True)

        self._state.form = Form(f"Prompt for {name}", "send", submit, [draft])

    def withdraw(self, info: SessionInfo) -> None:
        """Takes back the prompt that was queued last, and keeps its text for `send`."""

        def withdrawn(prompt: WithdrawnPrompt) -> None:
            draft = self._draft(key_of(info))
            draft.insert("\n" * bool(draft.text) + prompt.text)
            self._state.show_message("The prompt is withdrawn, and kept under s")

        if not info.queued:
            self._state.show_message(f"No prompt is queued for {name_of(info)}")
            return
        request = WithdrawPrompt(session=info.uid, id=info.queued[-1].id)
        self._requests.run(info.host, lambda client: client.pool.request(request), withdrawn)

    def _draft(self, key: SessionKey) -> Field:
        return self._drafts.setdefault(key, Field("›", multiline=True))

    def rename(self, info: SessionInfo) -> None:
        def submit() -> None:
            name = form.fields[0].text.strip() or info.name
            self._requests.run(
                info.host, lambda client: client.rename(info.uid, name), failed=partial(self._requests.reopen, form)
            )

        self._state.form = form = Form(f"Rename {name_of(info)}", "rename", submit, [Field("Name", "", info.name)])

    def kill(self, info: SessionInfo) -> None:
        def killed(resume: str | None) -> None:
            hint = f". To continue its conversation: {resume}" if resume else ""
            self._state.show_message(f"Removed {name_of(info)}{hint}", seconds=60 if resume else None)

        verb = "remove" if info.state is State.EXITED else "kill"
        submit = partial(self._requests.run, info.host, lambda client: client.kill(info.uid), killed)
        self._state.form = Form(f"{verb.title()} {name_of(info)}?", verb, submit)

    def start(self, like: SessionInfo | None) -> None:
        """The form suggests the selected session's agent, folder and host."""
        from ccmux_client.model.agents import known_agents  # slow to load

        host = like.host if like else self._requests.hosts[0]
        agent = (like and like.agent) or next(filter(shutil.which, () if host else known_agents().values()), "")
        fields = [
            Field("Command", agent, "your shell"),
            Field("Folder", like.cwd if like else "", "your home" if host else "this one"),
            Field("Worktree", "", "none; name a branch to get one"),
            Field("Name", "", "after the folder"),
            *([Field("Host", host or "", "this machine")] if len(self._requests.hosts) > 1 else []),
        ]

        def submit() -> None:
            command, folder, branch, name, *chosen = (from_wire(field.text.strip()) for field in fields)
            where = (chosen[0] or None) if chosen else host
            try:
                words = shlex.split(command)
            except ValueError:
                return self._requests.reopen(form, "the command has an unclosed quote or ends in \\; fix it")
            if where not in self._requests.hosts:
                return self._requests.reopen(
                    form, f"the hosts are {', '.join(filter(None, self._requests.hosts))}; name one"
                )

            cwd = (folder if where else os.path.expanduser(folder)) or None

            def new(client: Client) -> SessionInfo:
                return client.new(words, name=name or None, cwd=cwd, worktree=branch or None, colours=self._colours)

            def started(info: SessionInfo) -> None:
                self._state.listing.filter, self._state.expected = "", SessionKey(where, info.uid)
                self._state.showing_tasks = False

            return self._requests.run(where, new, started, partial(self._requests.reopen, form), folder=cwd)

        self._state.form = form = Form("New session", "start", submit, fields)

    def pick(self) -> None:
        pick_conversation(self._state, self._requests, self._colours)

    def _do(
        self,
        info: SessionInfo,
        request: Callable[[PooledClient], object],
        done: str,
        failed: Callable[[str], None] | None = None,
    ) -> None:
        self._requests.run(
            info.host, request, lambda _: self._state.show_message(f"{done} {name_of(info)}", seconds=1.0), failed
        )
