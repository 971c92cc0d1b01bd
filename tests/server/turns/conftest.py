import pytest

from tests.support.fake_agent import Fake
from tests.support.repository import make_repository


@pytest.fixture
def repository(mux):
    (mux.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    make_repository(mux.folder)
    (mux.folder / ".git/info").mkdir(exist_ok=True)
    (mux.folder / ".git/info/exclude").write_text("/?.jsonl\n/?.keys\n/go*\n")  # the fake agent's own files
    return mux.folder


@pytest.fixture
def turn(mux, repository):
    """Has an agent named `a` run a shell command as one turn."""

    def run(command):
        if not mux.client.ls():
            Fake.start(mux)
        assert mux.client.send("a", f"sh {command}", wait=True).answer.startswith("status 0")

    return run
