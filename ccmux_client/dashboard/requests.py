"""Runs each request on a thread, so that a slow one holds up nothing."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ccmux.errors import CcmuxError, NotTrusted
from ccmux.wire.merging import RepositoryCommands
from ccmux_client.client import PooledClient
from ccmux_client.dashboard import texts
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.model.hosts import HostGroup
from ccmux_client.model.remedies import worded
from ccmux_client.widgets.form import Form
from ccmux_client.widgets.pager import Pager

Result = TypeVar("Result")


class RequestRunner:
    def __init__(self, state: DashboardState, hosts: HostGroup, later: Callable[[Callable[[], None]], None]) -> None:
        """`later` runs a function on the dashboard's own thread, and then draws."""
        self.hosts = hosts.names
        self._state = state
        self.client = hosts.client
        self.later = later

    def run(
        self,
        host: str | None,
        request: Callable[[PooledClient], Result],
        done: Callable[[Result], None] = lambda _: None,
        failed: Callable[[str], None] | None = None,
        *,
        folder: str | None = None,
    ) -> None:
        """If the repository at `folder` is not trusted, its commands are shown, and a yes repeats the request."""
        failed = failed or partial(self._state.show_message, problem=True)
        again = partial(self.run, host, request, done, failed, folder=folder)

        def attempt(client: PooledClient) -> Callable[[], None]:
            try:
                return partial(done, request(client))
            except NotTrusted as error:
                refuse = partial(failed, worded(error, "dashboard"))
                return partial(self._ask_for_trust, host, client.repository_commands(folder), again, refuse)

        def work() -> None:
            try:
                self.later(attempt(self.client(host)))
            except (CcmuxError, OSError) as error:
                self.later(partial(failed, worded(error, "dashboard")))

        threading.Thread(target=work, name="request", daemon=True).start()

    def reopen(self, form: Form, problem: str) -> None:
        if self._state.form:
            self._state.show_message(problem, problem=True)
        else:
            self._state.form, form.problem = form, problem

    def _ask_for_trust(
        self, host: str | None, found: RepositoryCommands, again: Callable[[], None], refuse: Callable[[], None]
    ) -> None:
        """Its key is no other's, since the page may open just as the user answers an agent's request."""
        state = self._state

        def trust() -> None:
            if not pager.at_end:
                pager.scroll("pagedown")
                return
            state.pager = None
            request = partial(PooledClient.trust, cwd=found.repository, digest=found.digest)
            self.run(host, request, lambda _: again(), lambda _: refuse())

        if state.form or state.pager or found.trusted:
            refuse()
            return
        text = partial(texts.commands_text, found)
        state.notice = None
        state.pager = pager = Pager("Trust these commands?", text, keys={"T": ("trust them", trust)}, closed=refuse)
