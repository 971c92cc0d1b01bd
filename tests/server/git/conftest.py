from pathlib import Path

import pytest

from ccmux.base.text import from_wire
from tests.support.repository import commit, make_repository


@pytest.fixture
def repository(mux, monkeypatch):
    identity = "[user]\nname = Test\nemail = test@example.com\n"
    (mux.home / ".gitconfig").write_text(identity + '[protocol "file"]\nallow = always\n')
    monkeypatch.chdir(mux.folder)
    return make_repository(mux.folder)


@pytest.fixture
def worktree(mux, repository):
    """Makes a branch's worktree, whose session is then killed, with a commit for each file that is given."""

    def make(branch, files=None, **options):
        info = mux.info(mux.new("cat", worktree=branch, **options))
        mux.client.kill(info.uid)
        tree = Path(from_wire(info.worktree))
        for name, text in (files or {}).items():
            commit(tree, name, text)
        return tree

    return make
