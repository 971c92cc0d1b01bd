"""Sums a book up by session, project and model."""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import asdict

from ccmux.config.prices import Prices
from ccmux.wire.messages.reports import ModelUse, ProjectUse, SessionUse, UsageReport, Use
from ccmux_server.usage import spending
from ccmux_server.usage.spending import ByModel
from ccmux_server.usage.totals import Account, UsageTotals


def summarise(book: UsageTotals, listed: Collection[str], prices: Prices) -> UsageReport:
    """Sessions and projects come in the order that they were last used. `listed` has the uids that `ls` shows."""
    accounts = sorted(book.accounts.values(), key=lambda account: account.used_at)
    return UsageReport(
        sessions=tuple(
            SessionUse(
                **asdict(_use(group, prices)),
                name=group[-1].name,
                uid=uid,
                agent=group[-1].agent,
                project=group[-1].project,
                removed=uid not in listed,
            )
            for uid, group in _grouped(accounts, lambda account: account.uid).items()
            if uid
        ),
        projects=tuple(
            ProjectUse(**asdict(_use(group, prices)), project=project)
            for project, group in _grouped(accounts, lambda account: account.project).items()
        ),
        models=tuple(
            ModelUse(model=model, usage=spent.usage, cost=spent.cost)
            for model, spent in sorted(_spent(accounts, prices).items())
        ),
        total=_use(accounts, prices),
    )


def _grouped(accounts: Iterable[Account], key: Callable[[Account], str]) -> dict[str, list[Account]]:
    groups: dict[str, list[Account]] = {}
    for account in accounts:
        groups[key(account)] = [*groups.pop(key(account), []), account]
    return groups


def _spent(accounts: Iterable[Account], prices: Prices) -> ByModel:
    return spending.added((share for account in accounts for share in account.conversations.values()), prices)


def _use(accounts: list[Account], prices: Prices) -> Use:
    spent = _spent(accounts, prices)
    return Use(
        usage=spending.tokens(spent) if spent else None,
        cost=spending.total_cost(one.cost for one in spent.values()),
        worked_seconds=round(sum(account.worked for account in accounts), 3),
        waited_seconds=round(sum(account.waited for account in accounts), 3),
        idle_seconds=round(sum(account.idle for account in accounts), 3),
    )
