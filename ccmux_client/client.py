"""The blocking Python client, on which the command line is built."""

import os
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Self

from ccmux import stored
from ccmux.errors import NoServer, NotFound
from ccmux.events import Event, SessionInfo
from ccmux.terminal.colours import Colours
from ccmux.text import to_wire
from ccmux.wire import sessions as wire
from ccmux_client.link import Link
from ccmux_client.reach import Need


class Client:
    """Talks to the server of `home` (a `CCMUX_HOME`) or, over ssh, of `host`. Threads may share one.

    Wherever a method takes a session, its name or its uid will do. A refusal is a `ccmux.errors.CcmuxError`.
    """

    def __init__(self, *, home: str | os.PathLike[str] | None = None, host: str | None = None) -> None:
        self._link = Link(None if home is None else os.fspath(home), host)
        self.problems: tuple[str, ...] = ()
        """What the server wants its user told, such as a full disk, as of the last `new`, `resume` or `ls`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    def new(
        self,
        command: Sequence[str] | str = (),
        *,
        name: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        size: tuple[int, int] | None = None,
        agent: str | None = None,
        record: str | os.PathLike[str] | None = None,
        worktree: str | None = None,
        colours: Colours | None = None,
    ) -> SessionInfo:
        """Runs a command, or `$SHELL`, by default in the caller's folder and environment. One string is one word."""
        request = wire.New(
            command=tuple(map(to_wire, [command] if isinstance(command, str) else command)),
            name=name and to_wire(name),
            cwd=self._path("." if cwd is None else cwd),
            env=self._environment(env),
            umask=_umask(),
            size=size,
            colours=colours,
            agent=agent,
            record=None if record is None else self._path(record),
            worktree=worktree,
        )
        started = self._link.request(request, Need.START)
        self.problems = started.problems
        return started.info

    def resume(self, session: str | None = None) -> list[SessionInfo]:
        """Starts an ended session again, or every lost agent, each with its conversation."""
        request = wire.Resume(session=session, env=self._environment(None), umask=_umask())
        resumed = self._link.request(request, Need.START)
        self.problems = resumed.problems
        return list(resumed.sessions)

    def ls(self) -> list[SessionInfo]:
        """All sessions. With no server, the stored ones."""
        try:
            listed = self._link.request(wire.List(), Need.STORED if self._link.host else Need.RUNNING)
        except NoServer:
            if self._link.host:
                raise
            found, problems = stored.read_sessions(self._link.paths, stored.StoredSession)
            self.problems = tuple(problems)
            return [stored.without_server(one.info) for one in found]
        self.problems = listed.problems
        return list(listed.sessions)

    def info(self, session: str) -> SessionInfo:
        return self._link.request(wire.List(session=session)).sessions[0]

    def read(self, session: str, *, history: bool = False) -> str:
        """The screen as text, after the history if asked."""
        return self._link.request(wire.Read(session=session, history=history)).text

    def keys(self, session: str, *keys: str, literal: bool = False) -> None:
        """Presses keys such as `Enter` or `C-c`. What is no key's name is typed, and with `literal` everything is."""
        self._link.request(wire.Keys(session=session, keys=tuple(map(to_wire, keys)), literal=literal))

    def wait(self, session: str, states: str | Iterable[str], *, timeout: float | None = None) -> SessionInfo:
        """Returns once the session is in one of `states`, at once if it already is. It outlasts a lost server."""
        wanted = (states,) if isinstance(states, str) else tuple(states)
        began = time.monotonic()
        uid = self.info(session).uid
        while True:
            left = timeout and max(0.0, timeout - (time.monotonic() - began)) if (timeout or 0) >= 0 else timeout
            try:
                return self._link.request(wire.Wait(session=uid, states=wanted, timeout=left)).info
            except NoServer:
                if self._link.closed:
                    raise
                self.info(uid)

    def rename(self, session: str, name: str) -> SessionInfo:
        return self._link.request(wire.Rename(session=session, name=to_wire(name))).info

    def kill(self, session: str) -> str | None:
        """Ends and removes a session. Returns the shell command that resumes its conversation, if it had one."""
        return self._link.request(wire.Kill(session=session)).sessions[0].resume

    def events(
        self, *, since: int | None = None, session: str | None = None, follow: bool = True
    ) -> Generator[Event, None, None]:
        """A snapshot and then every event, or every event after `since`. It reconnects without loss."""
        from ccmux_client.subscription import subscribe

        return subscribe(self._link, since, session, follow=follow)

    def _path(self, path: str | os.PathLike[str]) -> str:
        if self._link.host:
            return to_wire(os.fspath(path))
        try:
            return to_wire(os.path.abspath(path))
        except FileNotFoundError:
            raise NotFound("the current folder no longer exists; change to another") from None

    def _environment(self, env: Mapping[str, str] | None) -> dict[str, str] | None:
        if self._link.host:  # the caller's variables never leave this machine
            return None
        return {to_wire(name): to_wire(value) for name, value in (os.environ if env is None else env).items()}


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
