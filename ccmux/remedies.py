"""The problems that a user can do something about, each with its remedy as the command line words it.

An error names its problem and brings the facts. For the dashboard, the page and MCP, `ccmux_client/model/remedies.py`
offers a key, a button or a tool instead. A problem's name and its facts are part of the protocol.
"""

import shlex
from collections.abc import Mapping
from typing import Any

COMMAND_LINE_REMEDIES = {
    "agent_working": "`ccmux wait {session} --for idle` waits for it, and `ccmux interrupt {session}` stops it",
    "disk_full": "free some space there",
    "forge_login": "log in again with `{tool}`",
    "forge_rate_limit": "try again later",
    "forge_unreachable": "check the network, and try again",
    "nothing_to_push": "there is nothing for a pull request",
    "pull_request_ended": "another try opens a new one",
    "stack_in_fork": "its own can be opened once that is merged",
    "no_target": "name one with --into",
    "not_trusted": "read it, and run `ccmux trust {repository}`",
    "other_branch": "go back there with `git switch {branch}`, or land this one with `ccmux merge {current}`",
    "tree_changed": "look at `ccmux diff`, and try again",
    "uncommitted_files": "commit there, or add -m MESSAGE",
    "checkout_taken": "try again afterwards",
    "worktree_locked": "`git worktree unlock` unlocks it",
    "worktree_unlinked": "run `git worktree repair` in the repository, or move that folder away",
    "git_in_progress": "finish or abort it, or give it up with --force",
    "removal_loses_files": "commit {them}, or lose {them} with --force",
    "ignored_edits": "copy the edits elsewhere, or lose them with --force",
    "branch_not_merged": "merge {them}, or add --force, which keeps the branch",
    "head_not_merged": "merge {them}, or put {them} on a branch",
    "commit_left_behind": "`git branch NAME {commit}` keeps it",
    "nested_commits": "push them, or to lose them delete {folder} yourself",
    "nested_stash": "apply or drop it, or to lose it delete {folder} yourself",
    "file_undeletable": "change its permissions or delete it yourself, and try again",
    "branch_not_fetched": "try `git fetch {remote} {refspec}`",
    "draft_in_box": "add --replace to clear it",
    "box_covered": "close it, as with `ccmux keys {session} Escape`",
    "agent_exited": "add --shell to type into what runs there now",
    "session_ended": "`ccmux resume {session}` starts it again",
    "see_screen": "see `ccmux read {session}`",
    "needs_terminal": "see `ccmux attach {session}`",
    "dialog_to_approve": "use `ccmux approve {session}` or `ccmux deny {session}`",
    "dialog_to_answer": "use `ccmux answer {session} OPTION` or `ccmux deny {session}`",
    "dialog_to_choose": "use `ccmux answer {session} OPTION`",
    "dialog_to_dismiss": "use `ccmux attach {session}` or `ccmux deny {session}`",
    "dialog_unreadable": "answer it in `ccmux attach {session}`",
    "see_turns": "`ccmux turns {session}` lists the turns",
    "undo_unfinished": "fix that and undo again, or go back with `ccmux undo {session} --restore {saved}`",
    "draft_before_task": "submit it or clear it",
    "task_at_limit": "its work is kept, and `ccmux task retry {task} --max-{limit} MORE` goes on with it",
    "task_awaits_earlier": "`ccmux merge {branch} -m MESSAGE` lands that work",
    "task_awaits_reply": "reply with `ccmux send {session} TEXT`, or run `ccmux task accept {task}`",
    "task_background": "`ccmux task accept {task}` ends the wait",
    "task_check_failed": "`ccmux task show {task}` has its output, and `ccmux task retry {task}` checks again",
    "task_commit_refused": "have that mended, and run `ccmux task retry {task}`",
    "task_conflict": "ask the agent to rebase and resolve that, and run `ccmux task retry {task}`",
    "task_forge_fault": "the task tries again by itself",
    "task_held_comments": "`ccmux task show {task}` has them, and `ccmux send {session} TEXT` passes one on",
    "task_pull_closed": "`ccmux task retry {task}` goes on if it is reopened, and otherwise opens another",
    "task_pull_stuck": "`ccmux send {session} TEXT` has the agent go on",
    "task_in_review": "`ccmux review {branch}` shows its work, and `ccmux task accept {task}` takes it",
    "task_review_rejected": "`ccmux task show {task}` has the review; mend the work, and run `ccmux task retry {task}`",
    "task_work_changed": "look at `ccmux review {branch}`, and accept again",
    "task_maybe_typed": "look at its work, and `ccmux task retry {task}` types it again",
    "task_no_target": "land the work with `ccmux merge {branch} --into BRANCH`, which finishes the task",
    "task_turn_lost": "`ccmux task retry {task}` types the prompt again",
}


def command_line_remedy(problem: str, facts: Mapping[str, Any], host: str | None = None) -> str:
    """The facts are quoted for a shell, since the user may paste the command. `host` is where the problem arose."""
    words = COMMAND_LINE_REMEDIES[problem].replace("`ccmux ", "`ccmux --host {on_host} " if host else "`ccmux ")
    return words.format_map({name: shlex.quote(str(value)) for name, value in {**facts, "on_host": host}.items()})
