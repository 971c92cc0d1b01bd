"""The trio client. Each call runs the blocking client in a thread, and a cancellation closes that call's connection."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import trio

from ccmux.errors import CcmuxError
from ccmux.events import Event
from ccmux_client.client import Client

_Given = ParamSpec("_Given")
_Returned = TypeVar("_Returned")


def _awaitable(
    method: Callable[Concatenate[Client, _Given], _Returned],
) -> Callable[Concatenate["AsyncClient", _Given], Coroutine[Any, Any, _Returned]]:
    async def call(self: "AsyncClient", /, *args: _Given.args, **kwargs: _Given.kwargs) -> _Returned:
        return await self._run(lambda client: method(client, *args, **kwargs))

    functools.update_wrapper(call, method, assigned=("__name__", "__doc__"))
    return call


async def _in_thread(work: Callable[[], _Returned]) -> _Returned:
    # Calls may wait for hours, so they must not use up the threads that the rest of the program shares.
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=trio.CapacityLimiter(math.inf))


class AsyncClient(trio.abc.AsyncResource):
    """`Client` for trio, with the same methods. Tasks may share one, and any call can be cancelled."""

    def __init__(self, *, home: str | os.PathLike[str] | None = None, host: str | None = None) -> None:
        self._make = functools.partial(Client, home=home, host=host)
        self._idle: Client | None = None
        self._open: set[Client] = set()
        self._closed = False
        self.problems: tuple[str, ...] = ()
        """What the server wants its user told, such as a full disk, as of the last `new`, `resume` or `ls`."""
        self.notes: tuple[str, ...] = ()
        """What the last `resume` left lost, and what has changed for the sessions that it started."""

    new = _awaitable(Client.new)
    fork = _awaitable(Client.fork)
    conversations = _awaitable(Client.conversations)
    import_conversation = _awaitable(Client.import_conversation)
    resume = _awaitable(Client.resume)
    ls = _awaitable(Client.ls)
    info = _awaitable(Client.info)
    read = _awaitable(Client.read)
    log = _awaitable(Client.log)
    search = _awaitable(Client.search)
    keys = _awaitable(Client.keys)
    wait = _awaitable(Client.wait)
    send = _awaitable(Client.send)
    result = _awaitable(Client.result)
    request = _awaitable(Client.request)
    approve = _awaitable(Client.approve)
    deny = _awaitable(Client.deny)
    answer = _awaitable(Client.answer)
    interrupt = _awaitable(Client.interrupt)
    rename = _awaitable(Client.rename)
    kill = _awaitable(Client.kill)
    diff = _awaitable(Client.diff)
    review = _awaitable(Client.review)
    file_text = _awaitable(Client.file_text)
    mark_read = _awaitable(Client.mark_read)
    finish_review = _awaitable(Client.finish_review)
    add_comment = _awaitable(Client.add_comment)
    comments = _awaitable(Client.comments)
    remove_comments = _awaitable(Client.remove_comments)
    send_comments = _awaitable(Client.send_comments)
    turns = _awaitable(Client.turns)
    undo = _awaitable(Client.undo)
    merge = _awaitable(Client.merge)
    sync = _awaitable(Client.sync)
    pr = _awaitable(Client.pr)
    issue = _awaitable(Client.issue)
    worktrees = _awaitable(Client.worktrees)
    remove_worktree = _awaitable(Client.remove_worktree)
    worktree_path = _awaitable(Client.worktree_path)
    prune_worktrees = _awaitable(Client.prune_worktrees)
    repository_commands = _awaitable(Client.repository_commands)
    trust = _awaitable(Client.trust)
    add_task = _awaitable(Client.add_task)
    tasks = _awaitable(Client.tasks)
    task = _awaitable(Client.task)
    task_log = _awaitable(Client.task_log)
    task_diff = _awaitable(Client.task_diff)
    report = _awaitable(Client.report)
    wait_tasks = _awaitable(Client.wait_tasks)
    cancel_task = _awaitable(Client.cancel_task)
    retry_task = _awaitable(Client.retry_task)
    accept_task = _awaitable(Client.accept_task)

    def events(self, *, since: int | None = None, session: str | None = None, follow: bool = True) -> "Events":
        """A snapshot and then every event, or every event after `since`. It reconnects without loss."""
        client = self._take()
        return Events(client.events(since=since, session=session, follow=follow), lambda: self._drop(client))

    async def aclose(self) -> None:
        """Also ends whatever other tasks are waiting for."""
        self._closed = True
        for client in list(self._open):
            self._drop(client)
        await trio.lowlevel.checkpoint()

    async def _run(self, call: Callable[[Client], _Returned]) -> _Returned:
        client = self._take()
        client.problems = known = self.problems
        client.notes = notes = self.notes
        try:
            returned = await _in_thread(lambda: call(client))
        except BaseException:
            self._drop(client)
            raise
        if client.problems is not known:
            self.problems = client.problems
        if client.notes is not notes:
            self.notes = client.notes
        if self._idle:
            self._drop(self._idle)
        self._idle = client
        return returned

    def _take(self) -> Client:
        if self._closed:
            raise CcmuxError("the client has been closed")
        client, self._idle = self._idle or self._make(), None
        self._open.add(client)
        return client

    def _drop(self, client: Client) -> None:
        self._open.discard(client)
        client.close()


class Events(trio.abc.AsyncResource):
    """For `async for`. A cancelled wait loses no event. It lasts until it or its client is closed."""

    def __init__(self, events: Generator[Event, None, None], close: Callable[[], None]) -> None:
        self._events = events
        self._close = close
        self._arrived: trio.Event | None = None
        self._next: Event | Exception | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._arrived is None:
            self._arrived = trio.Event()
            trio.lowlevel.start_thread_soon(
                functools.partial(self._fetch, self._arrived, trio.lowlevel.current_trio_token()), lambda _: None
            )
        await self._arrived.wait()
        self._arrived = None
        if isinstance(self._next, Event):
            return self._next
        self._close()
        raise self._next or StopAsyncIteration

    def _fetch(self, arrived: trio.Event, token: trio.lowlevel.TrioToken) -> None:
        try:
            self._next = next(self._events, None)
        except Exception as error:
            self._next = error
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(arrived.set)

    async def aclose(self) -> None:
        self._close()
        if self._arrived is None:
            self._events.close()
        await trio.lowlevel.checkpoint()
