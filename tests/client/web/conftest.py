import pytest

from tests.support import needs
from tests.support.web import PHONE, chromium, device


@pytest.fixture(scope="module")
def browser():
    with chromium(needs.program("chromium")) as browser:
        yield browser


@pytest.fixture
def phone(browser):
    with device(browser, PHONE) as page:
        yield page
