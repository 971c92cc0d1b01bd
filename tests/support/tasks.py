"""Waits for the tasks of a real server."""

from tests.support.mux import wait_for
from tests.support.tty import PATIENCE


def reaches(mux, id, state):
    """For a state that lasts until the test ends it."""

    def look():
        task = mux.client.task(id)
        assert task.state == state or not task.state.ended, task
        return task.state == state and task

    return wait_for(look, lambda: f"the state {state} of {mux.client.task(id)}")


def ended(mux, id):
    mux.client.wait_tasks(id, timeout=PATIENCE)
    return mux.client.task(id)
