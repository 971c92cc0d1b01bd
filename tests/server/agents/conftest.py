import pytest

from tests.support.transcripts import Claude, StandIn


@pytest.fixture
def start(tmp_path):
    """Starts stand-ins for agents, all with one home and one folder."""
    started = []

    def start(agent, *arguments, **options):
        if agent == "claude":
            started.append(Claude(tmp_path, *arguments, **options))
        else:
            started.append(StandIn(agent, tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.end()


@pytest.fixture
def claude(start):
    claude = start("claude")
    claude.register()
    return claude
