"""Limits on a task's cost, tokens and time, and on a day's cost."""

import time
from pathlib import Path

import pytest
import trio

from ccmux.errors import CcmuxError
from ccmux.wire.tasks import AddTaskWithTerms
from ccmux_server.sessions.session import BackgroundWork
from tests.support.mux import wait_for
from tests.support.repository import subjects
from tests.support.tasks import ended
from tests.support.virtual_tasks import TURN_COST, TURN_S

HOUR = 3600


async def until_typed(machine, count=1):
    while len(machine.typed) < count:
        await trio.sleep(0.1)


@pytest.mark.parametrize("limit", [{"cost": 3}, {"tokens": 300}, {"seconds": 5}], ids=str)
def test_a_limit_stops_the_turn_whenever_the_server_dies(virtually, limit):
    for quarters in range(40):

        @virtually
        async def _(machine, seconds=quarters / 4):
            async def spend():
                await trio.sleep(4)
                machine.spend("s1", 300, 3.0)

            async with trio.open_nursery() as meanwhile:
                async with machine.server() as server:
                    id = await server.add("build", worktree="a", merge=True, **limit)
                    await until_typed(machine)
                    meanwhile.start_soon(spend)
                    await trio.sleep(seconds)
                async with machine.server() as server:
                    failed = await server.reaches(id, "failed")
            assert (failed.problem.name, machine.interrupted, machine.merged) == ("task_at_limit", [id], [])
            assert (failed.cost, failed.usage.total) == (3.0, 300)
            assert 3 <= failed.worked_seconds <= 6.5
            assert [one.outcome for one in server.queue.find(id).results.history] == ["limit"]


def test_a_limit_stops_the_turn_while_the_disk_is_full(virtually):
    @virtually
    async def _(machine):
        async with machine.server() as server:
            id = await server.add("build", worktree="a", cost=3)
            await until_typed(machine)
            machine.disk.full = True
            machine.spend("s1", 1, 3.0)
            await trio.sleep(TURN_S / 2)
            assert machine.interrupted == [id]
            machine.disk.full = False
            assert (await server.reaches(id, "failed")).cost == 3


def test_limits_count_all_attempts_and_a_finished_turn_is_not_repeated(virtually):
    @virtually
    async def _(machine):
        machine.checks = ["1 failed"]
        async with machine.server() as server:
            id = await server.add("build", worktree="a", check="make", merge=True, cost=1.5 * TURN_COST)
            assert ((await server.reaches(id, "failed")).cost, machine.merged) == (2 * TURN_COST, [])
            await server.retry(id)
            await server.reaches(id, "done")
        outcomes = [(one.number, one.outcome) for one in server.queue.find(id).results.history]
        assert (outcomes, len(machine.typed)) == ([(1, "check_failed"), (2, "limit"), (2, "passed")], 2)


def test_time_at_a_dialog_and_with_no_server_after_the_turn_is_not_work(virtually):
    @virtually
    async def _(machine):
        async with machine.server() as server:
            id = await server.add("build", worktree="a", seconds=2 * TURN_S)
            await until_typed(machine)
            machine.block("s1", "asks")
            await trio.sleep(HOUR)
            machine.block("s1", None)
            assert (await server.reaches(id, "done")).worked_seconds < 1
            id = await server.add("build", worktree="b", seconds=2 * TURN_S)
            await until_typed(machine, 2)
            await trio.sleep(3)
        await trio.sleep(HOUR)
        async with machine.server() as server:
            assert (await server.reaches(id, "done")).worked_seconds == pytest.approx(TURN_S)


@pytest.mark.parametrize("own", [True, False])
def test_a_session_is_stopped_only_for_the_tasks_own_background_commands(virtually, own):
    @virtually
    async def _(machine):
        machine.add_session("a")
        machine.set("a", background=BackgroundWork(0, 1))
        async with machine.server() as server:
            id = await server.add("build", to="a", seconds=5)
            await until_typed(machine)
            machine.set("a", background=BackgroundWork(0, 1 + own))
            await server.reaches(id, "failed")
        assert machine.stopped == [id] * own


@pytest.mark.parametrize("raised", [True, False], ids=["a higher limit", "the next day"])
def test_the_days_limit_holds_every_prompt_also_after_a_crash(virtually, raised):
    @virtually
    async def _(machine):
        machine.parallel, machine.max_cost_per_day, machine.checks = 1, TURN_COST, ["1 failed"]
        async with machine.server() as server:
            ids = [await server.add(name, worktree=name, check="make") for name in "ab"]
            await trio.sleep(60)
        async with machine.server() as server:
            await trio.sleep(60)
            assert machine.typed == ["a"]
            assert all("max_cost_per_day ($1.00)" in server.info(id).reason for id in ids)
            day = time.localtime(time.time()).tm_yday
            if raised:
                machine.max_cost_per_day = 10
            for id in ids:
                await server.reaches(id, "done")
            assert time.localtime(time.time()).tm_yday == day + (0 if raised else 2)


def test_no_task_begins_while_the_config_has_never_been_read(virtually):
    @virtually
    async def _(machine):
        machine.unread_config = "line 3 is broken"
        async with machine.server() as server:
            id = await server.add("build", worktree="a")
            await trio.sleep(HOUR)
            assert ("line 3 is broken" in server.info(id).reason, machine.started) == (True, [])
            machine.unread_config = None
            await server.reaches(id, "done")


def test_no_prompt_is_typed_for_a_model_with_no_price(virtually):
    @virtually
    async def _(machine):
        machine.add_session("a")
        machine.set("a", model="mystery", model_has_price=False)
        async with machine.server() as server:
            assert (
                "mystery has no price" in (await server.reaches(await server.add("x", to="a", cost=1), "failed")).reason
            )
            await server.reaches(await server.add("y", to="a", tokens=1000), "done")
        assert machine.typed == ["y"]


@pytest.mark.slow
def test_work_is_kept_at_a_limit_and_a_retry_needs_a_higher_one(mux, priced):
    go = mux.root / "go"
    id = priced.add(f"spend 30 m hold {go}", max_cost=0.25)
    task = ended(mux, id)
    assert (task.state, task.cost, task.max_cost, mux.info("topic").state) == ("failed", 0.3, 0.25, "idle")
    assert f"`ccmux task retry {id} --max-cost MORE`" in mux.refusal("task", "retry", id)
    Path(mux.info("topic").worktree, "work").touch()
    go.touch()
    mux.run("task", "retry", id, "--max-cost", "1")
    assert (ended(mux, id).state, mux.client.task(id).cost, (priced.folder / "work").exists()) == ("done", 0.6, True)
    assert "spent     $0.60, 60 tokens" in mux.run("task", "show", id).stdout


@pytest.mark.slow
def test_a_subagent_is_stopped_with_its_session_which_a_retry_resumes(mux, priced):
    id = priced.add(f"subagent {mux.root}/go sh touch work", max_time=1)
    assert ended(mux, id).problem.name == "task_at_limit"
    assert (mux.info("topic").lost, mux.info("topic").description) == (True, "stopped at a task's limit")
    (mux.root / "go").touch()
    mux.client.retry_task(id, max_time=1000)
    assert (ended(mux, id).state, (priced.folder / "work").exists()) == ("done", True)


@pytest.mark.slow
def test_a_model_with_no_price_is_stopped_as_soon_as_it_shows(mux, priced):
    task = ended(mux, priced.add("spend 5 mystery hold never", max_cost=100))
    assert ("mystery has no price" in task.reason, subjects(priced.folder, "HEAD")) == (True, ["first"])
    wait_for(lambda: mux.info("topic").state == "idle")
    assert "mystery has no price" in mux.refusal("task", "add", "x", "--to", "topic", "--max-cost", "1")


@pytest.mark.slow
def test_a_turn_with_no_usage_does_not_pass_for_a_free_one(mux, priced):
    assert "found no usage" in ended(mux, priced.add("sh touch work", max_tokens=100)).reason


@pytest.mark.slow
def test_a_limit_that_is_bad_or_cannot_be_kept_is_refused_before_anything_starts(mux, repo):
    for name in ("max_cost", "max_tokens", "max_time"):
        for value in (0, -1, 10**15, *[float("nan"), float("inf")] * (name != "max_tokens")):
            with pytest.raises(CcmuxError, match="give more than 0 and at most"):
                repo.add("build", **{name: value})
    with pytest.raises(CcmuxError, match="--max-cost cannot be 0"):
        mux.request(AddTaskWithTerms(text="build", worktree="topic", max_cost=0.0))
    with pytest.raises(CcmuxError, match="cannot read the usage of fake"):
        repo.add("build", max_tokens=100)
    for value in ("0", ".nan", ".inf"):
        mux.configure(f"tasks: {{run: fake, max_cost_per_day: {value}}}")
        with pytest.raises(CcmuxError, match=r"config cannot be read.*max_cost_per_day"):
            repo.add("build")
    assert (mux.client.tasks(), mux.client.ls()) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize("remove", [pytest.param(False, marks=pytest.mark.long), True])
@pytest.mark.long
def test_a_person_who_merges_the_work_that_a_limit_has_left_finishes_the_task(mux, priced, remove):
    id = priced.add("spend 30 m sh echo half >work; sleep 3", max_cost=0.25, merge=True, remove=remove)
    later = priced.add("sh cp work more", "later", on=id, merge=True)
    assert [ended(mux, one).state for one in (id, later)] == ["failed", "failed"]
    mux.wait("topic", "idle")
    mux.run("merge", "topic", "-m", "Half", cwd=priced.folder)
    assert [(task.state, bool(task.commit)) for task in (ended(mux, id), ended(mux, later))] == [("done", True)] * 2
    assert ("topic" in [one.branch for one in mux.client.worktrees(cwd=priced.folder)]) != remove
