"""Decides whether a task may spend more: by its own limits, and by the limit for all tasks in a day.

A task's own limit stops it in mid-turn. The day's limit only holds the next prompt, so no turn is cut short for what
other tasks have spent. Neither may be passed unseen, so a task whose spending cannot be counted is stopped too.
"""

from collections.abc import Callable, Iterable

from ccmux.base.text import named, one_line
from ccmux.config.settings import Tasks
from ccmux.errors import CcmuxError
from ccmux.wire.driving import is_command
from ccmux_server.agents.conversation import counts_tokens
from ccmux_server.tasks import metering
from ccmux_server.tasks.record import TaskRecord

AT_LIMIT = "task_at_limit"
CLOCK_CHECK_S = 30.0
"""How often a held task looks whether the next day has begun."""
_MAX_SECONDS_WITHOUT_TOKENS = 600.0


def limit_reached(task: TaskRecord) -> CcmuxError | None:
    limits, cost, tokens, seconds = task.plan.limits, task.spent.cost or 0.0, task.spent.tokens, task.spent.seconds
    if limits.cost and cost >= limits.cost:
        cause, kind = f"it has cost {_dollars(cost)}, and its limit is {_dollars(limits.cost)}", "cost"
    elif limits.tokens and tokens >= limits.tokens:
        cause, kind = f"it has used {tokens:,} tokens, and its limit is {limits.tokens:,}", "tokens"
    elif limits.seconds and seconds >= limits.seconds:
        cause, kind = f"it has worked for {seconds:.1f} s, and its time limit is {limits.seconds:g} s", "time"
    else:
        return None
    return CcmuxError(cause, AT_LIMIT, task=task.id, limit=kind)


class Budget:
    def __init__(
        self, tasks: Iterable[TaskRecord], settings: Callable[[], Tasks], unread_config: Callable[[], str | None]
    ) -> None:
        """`unread_config` returns what is wrong with a config of which no good version is known."""
        self.settings = settings
        self._tasks = tasks
        self._unread_config = unread_config

    def hold(self) -> str | None:
        """Why no task may begin or be prompted now."""
        if problem := self._unread_config():
            return f"waits, since the config may hold a limit and cannot be read: {problem}"
        limit, day = self.settings().max_cost_per_day, metering.today()
        if limit is None or round(sum(task.spent.cost_on(day) for task in self._tasks), 8) < limit:
            return None
        return f"waits for the next day, since today's tasks have reached tasks.max_cost_per_day ({_dollars(limit)})"

    def check_can_count(self, task: TaskRecord, agent: str | None, unpriced_model: str | None = None) -> None:
        """Raises if the task has a limit that cannot be kept with this agent or this model."""
        if not self.counts_tokens(task, agent):
            return
        if agent is None or not counts_tokens(agent):
            who = f"of {agent}" if agent else "of a program that is no agent"
            raise self._cannot_count(task, f"ccmux cannot read the usage {who}")
        if unpriced_model and self._counts_cost(task):
            raise self._no_price(task, [unpriced_model])

    def counts_tokens(self, task: TaskRecord, agent: str | None) -> bool:
        """The day's limit does not concern a program that is no agent, since that costs nothing."""
        limits = task.plan.limits
        return bool(limits.cost or limits.tokens or (agent and self.settings().max_cost_per_day))

    def stop(self, task: TaskRecord, *, turn_has_ended: bool = False) -> CcmuxError | None:
        """Why the task may not go on."""
        if task.spent.unpriced_models and self._counts_cost(task):
            return self._no_price(task, task.spent.unpriced_models)
        is_overdue = turn_has_ended or (task.is_in_turn and task.spent.seconds > _MAX_SECONDS_WITHOUT_TOKENS)
        if is_overdue and self.awaits_tokens(task):
            return self._cannot_count(task, "ccmux has found no usage for the agent's turn")
        return limit_reached(task)

    def awaits_tokens(self, task: TaskRecord) -> bool:
        """A slash command may use none."""
        return self.counts_tokens(task, task.results.agent) and not task.spent.tokens and not is_command(task.plan.text)

    def _counts_cost(self, task: TaskRecord) -> bool:
        return bool(task.plan.limits.cost or self.settings().max_cost_per_day)

    def _no_price(self, task: TaskRecord, models: Iterable[str]) -> CcmuxError:
        limit = "--max-cost" if task.plan.limits.cost else "tasks.max_cost_per_day"
        return CcmuxError(
            f"the model {one_line(named(list(models)), 200)} has no price, so {limit} cannot be kept; give it one under"
            " `prices` in the config"
        )

    def _cannot_count(self, task: TaskRecord, cause: str) -> CcmuxError:
        limits = task.plan.limits
        limit = "--max-cost" if limits.cost else "--max-tokens" if limits.tokens else "tasks.max_cost_per_day"
        return CcmuxError(f"{cause}, so {limit} cannot be kept; use another agent, or only --max-time")


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${float(f'{amount:.3g}'):.8f}".rstrip("0")
