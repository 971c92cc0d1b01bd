"""The scripted APIs, and a home for each real agent. A test fills in `api.script` or `openai.script`."""

import pytest

from tests.support import agents
from tests.support.mock_api import MockApi
from tests.support.mock_openai import MockOpenAi


@pytest.fixture
def api():
    with MockApi() as api:
        yield api


@pytest.fixture
def openai():
    with MockOpenAi() as api:
        yield api


@pytest.fixture
def claude(tmp_path, api):
    return agents.claude_home(tmp_path / "claude", api.url)


@pytest.fixture
def codex(tmp_path, openai):
    return agents.codex_home(tmp_path / "codex", openai.url)


@pytest.fixture
def aider(tmp_path, openai):
    return agents.aider_home(tmp_path / "aider", openai.url)
