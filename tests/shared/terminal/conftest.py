import pytest

from tests.shared.terminal.probe import ENGINES


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param
