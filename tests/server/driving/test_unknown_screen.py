from pathlib import Path

import pytest

from ccmux.errors import CcmuxError, NeedsConfirmation
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.tasks import ended

pytestmark = pytest.mark.slow


def test_a_task_at_an_unknown_screen_asks_for_the_user_who_sees_it_and_nothing_is_typed(mux):
    mux.patch_server("from ccmux.detect import unknown_screen\nunknown_screen.STILL_S = 2.5")
    fake = Fake.start(mux)
    id = mux.client.add_task("puzzle sh touch finished", to="a").id
    wait_for(lambda: mux.client.task(id).state == "needs_input" and mux.info("a").attention == "waiting")
    keys = fake.keys
    assert "Go on with the code 4711?" in mux.run("request", "a").stdout
    with pytest.raises(NeedsConfirmation):
        mux.client.send("a", "another prompt")
    with pytest.raises(CcmuxError, match="no options that ccmux can read"):
        mux.client.approve("a")
    assert fake.keys == keys
    logged = [path.read_bytes() for path in Path(mux.paths.state).glob("events*/*") if path.is_file()]
    assert b"unknown_screen" in b"".join(logged) and b"code 4711" not in b"".join(logged)

    mux.run("keys", "a", "y")
    assert ended(mux, id).state == "done" and (mux.folder / "finished").exists()
