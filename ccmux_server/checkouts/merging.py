"""`merge`, `pr` and `sync`: a person's request becomes a plan, and waits for the landing that carries it out."""

import secrets

from msgspec.structs import replace

from ccmux.base.message import Done
from ccmux.base.text import from_wire, one_line
from ccmux.config.project import ProjectCommands
from ccmux.errors import CcmuxError
from ccmux.wire.merging import CancelMerge, Merge, MergeTree
from ccmux.wire.pull_requests import OpenPullRequest, SyncBranch
from ccmux_server.checkouts.checkout import MERGING
from ccmux_server.checkouts.finding import find_worktree
from ccmux_server.checkouts.landing import LandingOutcome
from ccmux_server.checkouts.landings import Landings
from ccmux_server.checkouts.local_branch import LocalBranch
from ccmux_server.checkouts.records import LandingPlan, PullPlan
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.trust import trusted_commands
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.operation import Caller, operation

_MAX_KEY_CHARACTERS = 64
_PURPOSES = {OpenPullRequest: "being pushed", SyncBranch: "being synced"}


@operation(waits=True, runs_git=True)
async def land(
    checkouts: Checkouts, landings: Landings, caller: Caller, request: Merge | MergeTree | OpenPullRequest | SyncBranch
) -> LandingOutcome:
    """After any error the target is untouched. `MergeConflict` and `CheckFailed` have a `detail` for the agent."""
    if not isinstance(request, SyncBranch) and request.message is not None and not request.message.strip():
        raise CcmuxError("the message is empty; say what the commit does")
    key = _checked_key(request.key or secrets.token_hex(8))
    found = await find_worktree(checkouts, caller, request.name, request.cwd)
    await found.checkout.wait_until_settled()
    while (earlier := landings.under_way(found.path)) and not earlier.plan.for_task:
        if earlier.plan.key == key:
            return await earlier.result()
        await earlier.ended.wait()
    if (record := found.record) and record.landed and record.landed.key == key:
        return record.landed.merged
    if record and record.published and record.published.outcome and record.published.key == key:
        return record.published.outcome
    # An agent may ask for its own merge, and waits for the answer.
    despite = (caller.who.removeprefix("session:"),) if caller.who.startswith("session:") else ()
    with found.checkout.take(
        MERGING if isinstance(request, Merge) else _PURPOSES[type(request)], despite=despite
    ) as lease:
        found = await (await found.afresh()).back_on_its_branch()
        plan = replace(await _plan(found, caller, request, key), despite=despite)
        active = landings.begin(found, plan, lease, caller)
    return await active.result()


@operation(stored=True)
async def cancel_merge(landings: Landings, request: CancelMerge) -> Done:
    await landings.cancel(_checked_key(request.key))
    return Done()


async def _plan(
    found: FoundWorktree, caller: Caller, request: Merge | OpenPullRequest | SyncBranch, key: str
) -> LandingPlan:
    tree = request.tree if isinstance(request, MergeTree | OpenPullRequest) else None
    if tree is not None and await found.exists() and tree != await found.tree():
        raise found.has_changed("merged" if isinstance(request, Merge) else "pushed")
    # Whoever names the branch, or has seen its tree, means this branch even if it is not the worktree's own.
    branch = await found.settle_on_its_branch(named=tree is not None or from_wire(request.name) == found.listed.branch)
    if (target := (isinstance(request, Merge) and request.into) or await found.target()) is None:
        raise CcmuxError(f"no branch is checked out to merge {one_line(branch)} into", "no_target")
    plan = LandingPlan(key=key, by=caller.who, target=target, commands=ProjectCommands(), tree=tree)
    if isinstance(request, SyncBranch):
        return replace(plan, kind="sync")
    if isinstance(request, OpenPullRequest):
        plan, check = replace(plan, kind="push", pull=PullPlan(draft=request.draft)), None
    else:
        await LocalBranch(found, target).tip()
        plan, check = replace(plan, squash=request.squash), request.check
    commands = plan.commands
    if not request.no_check:
        commands = await trusted_commands(found.checkouts, found.repository, *([] if check else ["check"]))
    return replace(
        plan, commands=replace(commands, check=check or commands.check, teardown=None), message=request.message
    )


def _checked_key(key: str) -> str:
    if len(key) > _MAX_KEY_CHARACTERS:
        raise CcmuxError(f"the key is over {_MAX_KEY_CHARACTERS} characters; give a shorter one")
    return key
