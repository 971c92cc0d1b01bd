"""The `review` command."""

import os
import sys
import threading
from concurrent.futures import Future

import click

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import pool_for
from ccmux_client.commands.worktree_parameters import WorktreeName, cwd_option


@click.command()
@click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())
@click.option("--since-review", is_flag=True, help="Start with only what has changed since the last review.")
@cwd_option
def review(name: str, since_review: bool, cwd: str) -> None:
    """Read an agent's work, comment on its lines, and accept or merge it."""
    from ccmux_client.model.diff_loading import LoadedReview, ReviewTarget, load_review

    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise CcmuxError(f"a review needs a terminal; `ccmux diff {one_line(name)}` prints the changes")
    pool, bare_name = pool_for(name)
    client, target, loaded = PooledClient(pool), ReviewTarget(bare_name, name, cwd), Future[LoadedReview]()

    def load() -> None:
        try:
            loaded.set_result(load_review(client, target, since_review=since_review))
        except Exception as error:
            loaded.set_exception(error)

    threading.Thread(target=load, name="review", daemon=True).start()  # the server works while the view is imported
    from ccmux_client.attach.review import run_review
    from ccmux_client.attach.terminal import UserTerminal
    from ccmux_client.model.diff_text import load_lexers

    load_lexers(["any.txt"])  # the first search for a lexer is far slower than the later ones
    sys.exit(run_review(client, target, loaded.result(), UserTerminal("")))
