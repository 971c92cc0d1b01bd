import pytest

from tests.terminal.probe import ENGINES


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param
