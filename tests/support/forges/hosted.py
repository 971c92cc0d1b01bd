"""A project on a forge of the test's own, and what people do there, in the same terms for every forge.

Each kind has a module in this package, whose context manager `serve(mux)` gives a `Hosted`. The account `me` is the
user's. Both `me` and `colleague` may write to the project, and `stranger` may not.
"""

import contextlib
import importlib
import os
from abc import ABC, abstractmethod
from pathlib import Path
from unittest import mock

from tests.support.needs import missing
from tests.support.repository import git


@contextlib.contextmanager
def hosted(kind, mux):
    """Starts a forge with an empty project. Its tool is on the PATH of `mux`, and logged in as `me`."""
    with importlib.import_module(f"tests.support.forges.{kind}").serve(mux) as forge:
        mux.env.update(forge.env)
        with mock.patch.dict(os.environ, forge.env):
            yield forge


def forge_program(name):
    """The program in CCMUX_TEST_FORGES. Without it the test is skipped, but fails in CI."""
    folder = os.environ.get("CCMUX_TEST_FORGES")
    if not folder or not (program := Path(folder, "bin", name)).exists():
        missing(f"needs the real {name}: run scripts/install-forges DIR, and set CCMUX_TEST_FORGES=DIR")
    return program


class Hosted(ABC):
    """`env` has the variables for the tool, and `project` is the `ForgeProject`."""

    def connect(self, folder, remote="origin"):
        """Adds the project as a remote of the repository in `folder`, and pushes main to it, with tracking."""
        git(folder, "remote", "add", remote, self.url(self.project))
        git(folder, "push", "-u", remote, "main")

    def clone(self, folder):
        """Makes a colleague's clone in `folder`, and returns that."""
        git(folder.parent, "clone", self.url(self.project), str(folder))
        return folder

    @abstractmethod
    def url(self, project):
        """What a git remote has for that project."""

    @abstractmethod
    def fork(self, folder, remote):
        """Forks the project for `me`, adds the fork as a remote in `folder`, and returns its `ForgeProject`."""

    @abstractmethod
    def add_issue(self, title, text, author="colleague"):
        """Returns its number."""

    @abstractmethod
    def pulls(self):
        """All pull requests, the oldest first.

        Each has `number`, `branch`, `base`, `head`, `state` (open, merged or closed), `title`, `body` and `draft`.
        """

    @abstractmethod
    def set_status(self, commit, name, state, log=""):
        """`state` is pending, passed or failed. A second status with the same name is a new run of that check."""

    @abstractmethod
    def comment(self, number, text, author="colleague", path=None, line=None):
        """With `path` and `line` it is a comment on that line of the head commit."""

    @abstractmethod
    def review(self, number, verdict, text):
        """A review by `colleague`. `verdict` is approved, changes_requested or commented."""

    @abstractmethod
    def merge(self, number, delete_branch=False):
        """Squashes the pull request into one commit on its base."""

    @abstractmethod
    def close(self, number): ...
