"""What each interface tells the user to do about a problem. `ccmux/remedies.py` has the command line's words."""

import contextlib
import re
from typing import Literal, NamedTuple

from ccmux.errors import CcmuxError
from ccmux.events import Problem

Interface = Literal["dashboard", "popup", "page", "mcp"]

_CLAUSE = re.compile(r"(?:`[^`]*`|[^;]|;(?! ))+")
_NAMES_A_COMMAND = re.compile(r"`(?:ccmux|git) |(?:^| )--[a-z]")


class Remedy(NamedTuple):
    """Each text follows the error's cause, and may name its facts in braces.

    The dashboard offers a key, the page has plain words with no flag or command, and MCP names a tool or an argument.
    The pop-up has the page's words unless it has a key of its own. `buttons` names the page's buttons, from
    `web/remedies.py`. The button `ask` writes a prompt for the agent: the cause, and then the text `ask`.
    """

    dashboard: str
    page: str
    mcp: str
    buttons: tuple[str, ...]
    popup: str | None = None
    ask: str = ""


def _try_again(words: str) -> Remedy:
    return Remedy(words, words, words, ("again",))


def _as_it_is(words: str) -> Remedy:
    """For what leaves the user nothing to do."""
    return Remedy(words, words, words, ("changes",))


def _in_a_shell(how: str, plainly: str) -> Remedy:
    """For what takes a shell. A phone has none, but its agent has."""
    return Remedy(
        f"in a shell, {how}",
        f"have the agent {plainly}",
        f"ask the user to {plainly}",
        ("ask", "again"),
        ask=f"Please {plainly}.",
    )


def _in_the_session(what: str, page: str | None = None, button: str = "screen") -> Remedy:
    """For what takes the session's own terminal, unless the page has a `button` that does it."""
    return Remedy(
        f"attach with enter, and {what}",
        page or f"{what} at its terminal",
        f"ask the user to {what} in that session",
        (button,),
        popup=f"go to it, and {what}",
    )


def _dialog(dashboard: str, page: str, popup: str) -> Remedy:
    mcp = "use answer_confirmation if you have that tool, or else ask the user"
    return Remedy(dashboard, page, mcp, ("request",), popup=popup)


def _for_the_agent(what: str) -> Remedy:
    """For a task that has failed in a way that its agent can mend."""
    return Remedy(
        f"press s to have the agent {what}, and then R to retry",
        f"have the agent {what}, and then retry",
        f"have the agent {what} with send_prompt, and then ask the user to retry the task",
        ("output", "ask", "retry"),
        ask=f"Please {what}.",
    )


_FORCE = "`ccmux worktree remove --force`"
_FIX = "Find the cause and fix it."
_RESOLVE = "Rebase this branch on its target, and resolve the conflicts."
_DRAFT = _in_the_session("send or clear the draft", "replace it, if it is not needed", "replace")

REMEDIES = {
    # Sessions and their dialogs
    "agent_working": Remedy(
        "wait until it rests, or press i on {session} to stop it",
        "wait until it rests, or interrupt it",
        "wait_for_answer waits for it, and interrupt_agent stops it",
        ("interrupt", "again"),
    ),
    "session_ended": Remedy(
        "press R on {session} to start it again",
        "resume it first",
        "start_agent starts another",
        ("resume",),
        popup="the dashboard can resume it",
    ),
    "agent_exited": _in_the_session("start an agent again", "start the agent again", "restart"),
    "draft_in_box": _DRAFT,
    "draft_before_task": _DRAFT,
    "box_covered": _in_the_session("close what covers the box", "dismiss it first", "dismiss"),
    "needs_terminal": _in_the_session("carry on by hand"),
    "see_screen": Remedy(
        "press enter on {session} to see its screen",
        "see its screen",
        "read_screen shows its screen",
        ("screen",),
        popup="go to it to see its screen",
    ),
    "dialog_to_approve": _dialog("press y or n on {session}", "approve or deny it first", "press y or n"),
    "dialog_to_answer": _dialog("press 1-9 or n on {session}", "pick an answer, or dismiss it", "press 1-9 or n"),
    "dialog_to_choose": _dialog("press 1-9 on {session}", "pick one of its options", "press 1-9"),
    "dialog_to_dismiss": _dialog(
        "press enter on {session} to answer it, or n to dismiss it",
        "answer it at its terminal, or dismiss it",
        "press g to answer it, or n to dismiss it",
    )._replace(buttons=("screen", "refuse")),
    "dialog_unreadable": _in_the_session("answer it")._replace(popup="press g to answer it"),
    # Turns
    "see_turns": Remedy(
        "press D on {session} to see its turns", "see what is left", "list_turns lists the turns", ("changes",)
    ),
    "undo_unfinished": Remedy(
        "fix that and press u again, or go back with `ccmux undo {session} --restore {saved}`",
        "have the agent fix that, and undo again",
        "fix that and call undo_turn again, or go back by giving it {saved} as restore",
        ("ask", "again"),
        ask=_FIX,
    ),
    # Tasks
    "task_at_limit": Remedy(
        "its work is kept; in a shell, `ccmux task retry {task} --max-{limit} MORE` goes on with it",
        "its work is kept, and a retry needs a higher limit",
        "its work is kept, and the user can retry the task with a higher limit",
        ("changes",),
    ),
    "task_awaits_earlier": Remedy(
        "merge {branch} first",
        "merge the changes of {branch} first",
        "ask the user to merge {branch}",
        ("changes",),
    ),
    "task_awaits_reply": Remedy(
        "press s to reply, or C to accept the work",
        "reply, or accept the work as it is",
        "reply with send_prompt, or use accept_task if you have that tool",
        ("reply", "accept"),
    ),
    "task_background": Remedy(
        "press C to end the wait",
        "accept the work to end the wait",
        "accept_task ends the wait, if you have that tool",
        ("accept",),
    ),
    "task_check_failed": Remedy(
        "press v for its output, and R to check again",
        "have the agent fix it, and then retry",
        "wait_for_task gives its output, and the user can retry the task",
        ("output", "ask", "retry"),
        ask=_FIX,
    ),
    "task_commit_refused": _for_the_agent("mend that"),
    "task_conflict": _for_the_agent("rebase and resolve that")._replace(buttons=("ask", "retry")),
    "task_in_review": Remedy(
        "press d to read its work, and accept it there",
        "read its changes, and accept them there",
        "the user reads and accepts it, unless you have accept_task",
        ("changes",),
    ),
    "task_review_rejected": _for_the_agent("mend what its reviewer has found")._replace(
        buttons=("changes", "ask", "retry")
    ),
    "task_work_changed": Remedy(
        "read the work as it is now, and accept again",
        "read the changes as they are now, and accept again",
        "call show_changes again, and accept with its tree",
        ("changes",),
    ),
    "task_maybe_typed": Remedy(
        "look at its work, and press R to type it again",
        "look at its work; a retry types it again",
        "look at its work, and ask the user whether to retry the task",
        ("changes", "retry"),
    ),
    "task_no_target": Remedy(
        "in a shell, land the work with `ccmux merge {branch} --into BRANCH`, which finishes the task",
        "merge its changes into another branch, which finishes the task",
        "ask the user to merge it into another branch, which finishes the task",
        ("changes",),
    ),
    "task_turn_lost": Remedy(
        "press R to type the prompt again",
        "a retry types the prompt again",
        "add_task queues the prompt again",
        ("retry",),
    ),
    # Merges. The first two are the codes of errors that name no problem.
    "conflict": Remedy(
        "press s to have the agent resolve that",
        "have the agent resolve that",
        "have the agent resolve it with send_prompt",
        ("ask",),
        ask=_RESOLVE,
    ),
    "check_failed": Remedy(
        "press s to have the agent fix it",
        "have the agent fix it",
        "have the agent fix it with send_prompt",
        ("output", "ask"),
        ask=_FIX,
    ),
    "checkout_taken": _try_again("try again afterwards"),
    "disk_full": _try_again("free some space there"),
    "uncommitted_files": Remedy(
        "press M again, and type a message",
        "enter a commit message",
        "call the tool again with a message",
        ("message",),
    ),
    "tree_changed": Remedy(
        "read the new diff, and press M again",
        "read the changes as they are now, and try again",
        "call show_changes again, and try again with its tree",
        ("changes",),
    ),
    "not_trusted": Remedy(
        "try again, and press T once you have read its commands",
        "read its commands, and trust them if they are yours",
        "only the user can trust it",
        ("trust",),
    ),
    "other_branch": Remedy(
        "press s to have the agent go back to {branch}, or in a shell land this one with `ccmux merge {current}`",
        "have the agent go back to {branch}",
        "have the agent go back to {branch} with send_prompt",
        ("ask",),
        ask="Please go back to the branch {branch}, and bring your work along.",
    ),
    "no_target": Remedy(
        "in a shell, name one with `ccmux merge --into`",
        "name the branch to merge into",
        "ask the user to name the branch to merge into",
        ("target",),
    ),
    # Forges
    "forge_login": Remedy(
        "in a shell, log in again with `{tool}`",
        "log in again at your computer",
        "ask the user to log in again",
        ("again",),
    ),
    "nothing_to_push": _as_it_is("there is nothing for a pull request"),
    "pull_request_ended": _try_again("another try opens a new one"),
    "stack_in_fork": _as_it_is("its own can be opened once that is merged"),
    "task_forge_fault": _as_it_is("the task tries again by itself"),
    "task_held_comments": Remedy(
        "press v to read them, and s to pass one on",
        "read them, and reply to the agent to pass one on",
        "only the user can read them and pass them on",
        ("comments", "reply"),
    ),
    "task_pull_closed": Remedy(
        "R goes on if it is reopened, and otherwise opens another",
        "a retry goes on if it is reopened, and otherwise opens another",
        "the user can retry the task",
        ("retry",),
    ),
    "task_pull_stuck": Remedy(
        "press s to have the agent go on",
        "reply to have the agent go on",
        "send_prompt has the agent go on",
        ("reply",),
    ),
    "forge_rate_limit": _try_again("try again later"),
    "forge_unreachable": _try_again("check the network, and try again"),
    # Making and removing worktrees
    "branch_not_fetched": _in_a_shell("try `git fetch {remote} {refspec}`", "fetch it from {remote}"),
    "worktree_locked": _in_a_shell("`git worktree unlock` unlocks it", "unlock it"),
    "worktree_unlinked": _in_a_shell("run `git worktree repair` in the repository", "repair the worktree"),
    "git_in_progress": _in_a_shell(f"finish or abort it, or give it up with {_FORCE}", "finish or abort it"),
    "removal_loses_files": Remedy(
        f"press M to merge {{them}}, or in a shell lose {{them}} with {_FORCE}",
        "merge {them} first",
        "commit {them} first",
        ("changes",),
    ),
    "ignored_edits": _in_a_shell(f"copy the edits elsewhere, or lose them with {_FORCE}", "copy the edits elsewhere"),
    "branch_not_merged": Remedy(
        f"press M to merge {{them}}; in a shell, {_FORCE} keeps the branch",
        "merge {them} first",
        "merge {them} first",
        ("changes",),
    ),
    "head_not_merged": _in_a_shell("put {them} on a branch", "put {them} on a branch"),
    "commit_left_behind": _in_a_shell("`git branch NAME {commit}` keeps it", "put {commit} on a branch"),
    "nested_commits": _in_a_shell("push them, or to lose them delete {folder}", "push them"),
    "nested_stash": _in_a_shell("apply or drop it, or to lose it delete {folder}", "apply or drop it"),
    "file_undeletable": _in_a_shell("change its permissions or delete it", "change its permissions or delete it"),
}


def worded(error: Exception, interface: Interface) -> str:
    """The error with this interface's remedy."""
    problem = Problem(error.problem, error.cause, error.facts) if isinstance(error, CcmuxError) else None
    return worded_reason(str(error), problem, interface)


def worded_reason(reason: str, problem: Problem | None, interface: Interface) -> str:
    """A `reason`, which has the command line's remedy, with this interface's instead.

    Where the problem or one of its facts is unknown, as from a newer server, the reason keeps its own words.
    """
    if problem and (remedy := REMEDIES.get(problem.name)):
        with contextlib.suppress(KeyError):
            reason = f"{problem.cause}; {(getattr(remedy, interface) or remedy.page).format_map(problem.facts)}"
    return without_commands(reason) if interface == "page" else reason


def without_commands(text: str) -> str:
    """A message or a note of the server's, less any advice that names a command or a flag. Advice follows a `; `."""
    cause, *rest = _CLAUSE.findall(text) or [""]
    return ";".join([cause, *(clause for clause in rest if not _NAMES_A_COMMAND.search(clause))])
