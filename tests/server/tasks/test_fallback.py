"""A task whose agent meets a usage limit goes to its fallback."""

import time

import pytest
import trio

from ccmux.errors import CcmuxError
from tests.support.tasks import ended

HOUR = 3600
STOPPED_AND_RUNNING = [("claude", True), ("codex", False)]


def limit():
    return {"error_kind": "usage_limit", "resets_at": time.time() + 5 * HOUR}


@pytest.mark.parametrize("reboot", [False, True], ids=["crash", "reboot"])
def test_the_server_can_die_at_any_moment_and_one_fallback_gets_the_task_once(virtually, reboot):
    steps = set()
    for halves in range(30, 60):

        @virtually
        async def _(machine, seconds=halves / 2 + 0.1):
            machine.outcomes, began = [limit()], time.time()
            async with machine.server() as server:
                id = await server.add("build", worktree="a", merge=True, max_attempts=1, fallback=("codex",))
                await trio.sleep(seconds)
                steps.add(server.queue.find(id).step)
                if reboot:
                    server.die()
            if reboot:
                machine.reboot()
            async with machine.server() as server:
                last = await server.reaches(id, "done", "failed")
            assert len(set(machine.typed)) == len(machine.typed) and time.time() < began + HOUR
            if last.state == "failed":
                assert reboot and "nobody can tell" in last.reason
            elif last.first_agent or not reboot:  # a reboot may have cut the first turn off before its limit
                assert (last.first_agent, last.agent, last.attempts, machine.merged) == ("claude", "codex", 1, [id])
                assert [(one.info.agent, one.ended) for one in machine.sessions.values()] == STOPPED_AND_RUNNING
                assert "\n\nRead it.\n\n" in machine.typed[1] and machine.typed[1].endswith("is:\n\nbuild")

    assert {"follow", "switch", "ready", "type"} <= steps


def test_a_dialog_about_the_limit_is_not_waited_at_and_another_dialog_is(virtually):
    @virtually
    async def _(machine):
        machine.add_session("a")
        async with machine.server() as server:
            id = await server.add("build", to="a", fallback=("codex",))
            await trio.sleep(8)
            machine.block("a", "it asks")
            await trio.sleep(HOUR)
            assert (server.info(id).state, len(machine.sessions)) == ("needs_input", 1)
            machine.change("a", resets_at=time.time() + 100 * HOUR)
            assert (await server.reaches(id, "done")).first_agent == "claude"


def test_with_no_fallback_a_dialog_that_follows_the_limits_error_needs_the_user(virtually):
    @virtually
    async def _(machine):
        machine.outcomes = [limit()]
        async with machine.server() as server:
            id = await server.add("build", worktree="a")
            await trio.sleep(HOUR)
            machine.block(uid := server.info(id).uid, "it asks")
            await trio.sleep(2)
            assert server.info(id).state == "needs_input"
            machine.block(uid, None)
            await trio.sleep(2)
            assert server.info(id).state == "queued"


def test_a_task_that_is_cancelled_at_any_moment_and_retried_has_one_fallback(virtually):
    for halves in range(36, 56):

        @virtually
        async def _(machine, seconds=halves / 2 + 0.1):
            machine.outcomes = [limit()]
            async with machine.server() as server:
                id = await server.add("build", worktree="a", fallback=("codex",))
                await trio.sleep(seconds)
                await server.scheduler.cancel(id)
                await server.retry(id)
                await server.reaches(id, "done")
            assert len(machine.sessions) <= 2


def test_a_session_that_was_at_its_limit_before_the_task_runs_on_and_keeps_its_next_task_waiting(virtually):
    @virtually
    async def _(machine):
        machine.add_session("a", **limit())
        async with machine.server() as server:
            first, second = [await server.add(text, to="a", fallback=("codex",)) for text in ("one", "two")]
            await server.reaches(first, "done")
            assert (machine.typed, server.info(first).attempts) == (["Finish the task: one\n\nRead it.\n\none"], 1)
            await server.reaches(second, "done")
        assert machine.stopped == []


def test_the_limit_is_waited_out_if_it_is_the_fallbacks_own_or_the_fallback_cannot_start(virtually):
    for refusal, sessions in ((None, 2), (CcmuxError("no such program"), 1)):

        @virtually
        async def _(machine, refusal=refusal, sessions=sessions):
            machine.outcomes, machine.refuses_fallback = [limit()] * sessions, refusal
            async with machine.server() as server:
                id = await server.add("build", worktree="a", fallback=("codex",))
                await trio.sleep(HOUR)
                assert (server.info(id).state, len(machine.sessions)) == ("queued", sessions)
                assert bool(machine.stopped) == (refusal is None)
                await server.reaches(id, "done")
                assert ("no such program" in str(server.queue.find(id).results.notes)) == bool(refusal)


@pytest.mark.slow
def test_the_configs_fallback_finishes_the_work_and_both_sessions_are_removed(mux, repo):
    mux.script("finish", "cat >told; cat $(grep -o '/[^ ]*conversation.md' told) >read; echo finished")
    mux.configure("tasks: {run: fake, fallback: fake answers=finish}")
    add = ("task", "add", "--worktree", "a", "--merge", "--remove", "--check", "true")
    refused = mux.run(*add, "--fallback", "nowhere", "text", code=1).stderr
    assert "fallback cannot be used" in refused and "nowhere" in refused

    task = ended(mux, mux.run(*add, "fail at its limit until 11:59pm").stdout.strip())
    assert (task.state, task.first_agent, task.session) == ("done", "fake", "a-2"), task
    assert "The task is:\n\nfail at its limit" in (repo.folder / "told").read_text()
    assert "failed: at its limit" in (repo.folder / "read").read_text()
    assert mux.client.ls() == []
    assert "took over from fake at a usage limit" in mux.run("report").stdout


@pytest.mark.slow
@pytest.mark.long
def test_the_first_session_says_why_it_has_stopped_and_is_not_done_after_a_restart(mux, repo):
    ended(mux, repo.add("anything", run=["fake", "limited"], fallback=["fake"], merge=False))
    mux.crash_server()
    first = mux.info("topic")
    assert (first.lost, first.description, first.attention) == (True, "handed its task over at a usage limit", None)
