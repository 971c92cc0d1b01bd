import gc
import os
import signal

import pytest

from tests.support.mux import Mux
from tests.support.order import order_for_workers

# They say how to test, and are not for ccmux or an agent.
_FOR_TESTS = ("CCMUX_TEST_AGENTS", "CCMUX_TEST_FORGES", "CI", "PYTEST_")

# A runner in the background or under nohup ignores these, and so would every program that a test signals.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
# A runner under a profiler may block some, and an attach would then miss each resize.
signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_collection():
    gc.disable()  # collecting tests makes many objects that last, and little garbage


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        order_for_workers(items)
    return (yield)


@pytest.fixture
def mux(monkeypatch, request):
    """A ccmux of the test's own, whose server starts on first use. No error may reach its log."""
    mux = Mux()
    for name in list(os.environ):
        if not name.startswith(_FOR_TESTS):
            monkeypatch.delenv(name)
    for name, value in mux.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(mux.folder)
    yield mux
    mux.close()
    if not request.node.get_closest_marker("logs_errors"):
        assert " ERROR " not in mux.log, mux.log
