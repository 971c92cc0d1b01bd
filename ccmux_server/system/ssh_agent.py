"""The links that sessions get as `SSH_AUTH_SOCK`, so that their programs reach the agent of a later login.

A link may outlive its session: an agent's daemon keeps the variable, and runs the commands of other sessions with it.
"""

import contextlib
import glob
import os
from collections.abc import Callable, Collection

import psutil
import trio

from ccmux.base.paths import Paths


def link_of(paths: Paths, uid: str) -> str:
    return f"{paths.run}/{uid}.ssh"


def point(paths: Paths, uid: str, target: str | None) -> None:
    """Points the session's link at `target`, and also each other link whose login has gone."""
    if not target:
        return
    with contextlib.suppress(OSError, ValueError):
        # A client inside a session has that session's link, which may be removed, or be this very one.
        if os.path.dirname(target) == paths.run:
            target = os.readlink(target)
        for link in (link_of(paths, uid), *(each for each in _links(paths) if not os.path.exists(each))):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{link}.new")
            os.symlink(target, f"{link}.new")
            os.replace(f"{link}.new", link)


async def remove_unused(paths: Paths, session_uids: Callable[[], Collection[str]]) -> None:
    def without_session() -> set[str]:
        return set(_links(paths)) - {link_of(paths, uid) for uid in session_uids()}

    if found := without_session():
        found -= await trio.to_thread.run_sync(_named_by_processes, abandon_on_cancel=True)
        for link in found & without_session():  # a task may have started its session again meanwhile
            with contextlib.suppress(OSError):
                os.unlink(link)


def _links(paths: Paths) -> list[str]:
    return glob.glob(f"{glob.escape(paths.run)}/*.ssh")


def _named_by_processes() -> set[str]:
    named = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            named.add(psutil.Process(pid).environ().get("SSH_AUTH_SOCK", ""))
    return named
