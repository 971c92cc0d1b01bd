"""A repository on the mock of GitHub, with a colleague who has a clone of their own."""

import contextlib
from pathlib import Path

from tests.support.fake_agent import Fake
from tests.support.forges.hosted import hosted
from tests.support.repository import commit, files_on, git, make_repository


class Team:
    def __init__(self, mux, forge):
        self.mux, self.forge, self.main = mux, forge, make_repository(mux.folder)
        for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
            git(self.main, "config", *setting)
        (self.main / ".git/info/exclude").write_text("fake.*\n.ccmux.yaml\n")
        forge.connect(self.main)
        self._clone = None
        Fake.install(mux)
        mux.configure("forges: {poll_seconds: 0.5}")

    def worktree(self, branch="fix", **options):
        """Returns its folder. Its session only waits."""
        name = self.mux.new("sleep", "1000", worktree=branch, **options)
        return Path(self.mux.info(name).worktree)

    def colleague_pushes(self, branch, name, text="theirs\n"):
        """Returns the commit."""
        self._clone = self._clone or self.forge.clone(self.mux.root / "colleague")
        git(self._clone, "fetch", "--prune")
        start = branch if branch in self.forge.branches() else "main"
        git(self._clone, "checkout", "-B", branch, f"origin/{start}")
        made = commit(self._clone, name, text)
        git(self._clone, "push", "origin", branch)
        return made

    def files(self, branch="fix"):
        return files_on(self.forge.bare(), branch)

    def has(self, commit, branch="fix"):
        return commit in git(self.forge.bare(), "rev-list", branch)


@contextlib.contextmanager
def team_of(mux):
    with hosted("github", mux) as forge:
        yield Team(mux, forge)
