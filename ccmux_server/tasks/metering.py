"""Works out what a task has spent: its share of its session's tokens, cost and working time.

A session counts only its totals, subagents included. So a task keeps its latest reading of them, and adds the growth
for as long as the work is its own: from its prompt until somebody else gives one outside the task's turn. The reading
is stored with the sums, so that nothing is lost or counted twice after a crash.
"""

import math
import time
from collections.abc import Iterable

from msgspec.structs import replace

from ccmux.events import Usage
from ccmux.states import State, TaskState
from ccmux_server.agents.profile import Conversation
from ccmux_server.agents.spending import excess
from ccmux_server.tasks.record import SessionReading, TaskRecord, TaskSpent
from ccmux_server.tasks.session_actions import TaskSession


def measure(task: TaskRecord, session: TaskSession, seconds_passed: float | None) -> None:
    """Brings `task.spent` up to date. `seconds_passed` is None for the first reading after a restart or a retry."""
    info, spent = session.info, task.spent
    last = spent.reading if spent.reading.uid == info.uid else SessionReading(uid=info.uid)
    is_in_review = task.state is TaskState.IN_REVIEW  # then any prompt goes on with the task
    is_own = task.is_in_turn or is_in_review or (last.is_own and session.prompted_at <= last.prompted_at)
    # A session that has just been resumed has no totals yet.
    now = replace(last, usage=info.usage, cost=info.cost or 0.0, unpriced=session.unpriced) if info.usage else last
    now = replace(now, is_own=is_own, prompted_at=session.prompted_at, at=None)
    if not is_own:
        task.spent = replace(spent, reading=replace(now, commands=session.background.commands))
        return
    works = task.is_in_turn and is_at_work(last, session) and info.state is not State.AWAITING_CONFIRMATION
    if seconds_passed is None:
        since = last.at or (session.prompted_at if session.prompted_at > last.prompted_at else math.inf)
        until = time.time() if works else 0.0 if session.ended else session.turn_ended_at
        seconds_passed = max(0.0, until - since)
    elif last.at is None:
        seconds_passed = 0.0
    spent = replace(spent, seconds=round(spent.seconds + seconds_passed, 3))
    if info.usage:
        spent = _with_growth(spent, last, now, session.model)
        now = replace(now, usage=last.usage + excess(now.usage, last.usage), cost=max(now.cost, last.cost))
    task.spent = replace(spent, reading=replace(now, at=time.time() if works else None))
    task.results.agent = info.agent or task.results.agent
    if session.conversation and session.conversation.session_id:
        task.results.conversation = _where_to_find(session.conversation)


def take_reviewer(task: TaskRecord, reviewer: TaskRecord) -> None:
    """Replaces the task's reviewer by this later copy, and adds what it has spent meanwhile to the task."""
    before, now, spent = (task.review.reviewer or reviewer).spent, reviewer.spent, task.spent
    spent = replace(spent, seconds=round(spent.seconds + now.seconds - before.seconds, 3))
    if now.usage:
        tokens, cost = excess(now.usage, before.usage or Usage()), max(0.0, (now.cost or 0.0) - (before.cost or 0.0))
        spent = _with_more(spent, tokens, cost, now.unpriced_models)
    task.spent, task.review.reviewer = spent, reviewer


def is_at_work(reading: SessionReading, session: TaskSession) -> bool:
    """Whether the agent works, or has left something running. Commands from before the task do not count."""
    return not session.ended and (session.working or session.background.commands > reading.commands)


def today() -> str:
    return time.strftime("%Y-%m-%d", time.localtime(time.time()))


def _with_growth(spent: TaskSpent, last: SessionReading, now: SessionReading, model: str | None) -> TaskSpent:
    tokens, cost = excess(now.usage, last.usage), max(0.0, now.cost - last.cost)
    used = [one for one in now.unpriced if tokens.total and (one == model or one not in last.unpriced)]
    priced_since = set(last.unpriced) - set(now.unpriced)
    spent = replace(spent, unpriced_models=tuple(one for one in spent.unpriced_models if one not in priced_since))
    return _with_more(spent, tokens, cost, used)


def _with_more(spent: TaskSpent, tokens: Usage, cost: float, unpriced_models: Iterable[str]) -> TaskSpent:
    unpriced = tuple(dict.fromkeys([*spent.unpriced_models, *unpriced_models]))
    total = round((spent.cost or 0.0) + cost, 8)
    usage = (spent.usage or Usage()) + tokens
    spent = replace(spent, usage=usage, cost=None if unpriced and not total else total, unpriced_models=unpriced)
    if cost:
        spent = replace(spent, day=today(), cost_that_day=round(spent.cost_on(today()) + cost, 8))
    return spent


def _where_to_find(whole: Conversation) -> Conversation:
    """Leaves out what only a resume needs."""
    return replace(whole, argv=(), pid=None, spent={}, prompt_argument=None, launcher=None, variables=None)
