"""The blocking Python client, on which the command line is built."""

import contextlib
import os
import shlex
import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Self

from msgspec.structs import asdict

from ccmux.base.message import Reply, Request
from ccmux.base.text import from_wire, to_wire, wire_environment
from ccmux.errors import CcmuxError, NoServer, NotFound
from ccmux.events import Event, HostStatus, SessionInfo, TaskInfo
from ccmux.formats import stored
from ccmux.terminal.colours import Colours
from ccmux.wire import driving, forks, merging, pruning, pull_requests, review, task_reports, tasks, turns, worktrees
from ccmux.wire import sessions as wire
from ccmux.wire.conversations import ConversationInfo, ImportConversation, ListConversations
from ccmux.wire.driving import Answered, Turn
from ccmux.wire.history import DEFAULT_MATCHES, GetLog, Log, Search, SearchResult
from ccmux.wire.merging import Merged, RepositoryCommands
from ccmux.wire.review import Comment, Review, Side
from ccmux.wire.tasks import Task
from ccmux.wire.turns import TurnInfo, Undone
from ccmux.wire.worktrees import Changes, WorktreeInfo, WorktreeRemoved
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool
from ccmux_client.transport.subscription import subscribe


class Client:
    """Talks to the server of `home` (a `CCMUX_HOME`) or, over ssh, of `host`. Threads may share one.

    Wherever a method takes a session, its name or its uid will do. A refusal is a `ccmux.errors.CcmuxError`.
    """

    def __init__(self, *, home: str | os.PathLike[str] | None = None, host: str | None = None) -> None:
        self._pool = ConnectionPool(None if home is None else os.fspath(home), host)
        self.problems: tuple[str, ...] = ()
        """What the server wants its user told, such as a full disk, as of the last `new`, `resume` or `ls`."""
        self.notes: tuple[str, ...] = ()
        """What the last `resume` left lost, and what has changed for the sessions that it started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def new(
        self,
        command: Sequence[str] | str = (),
        *,
        name: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        size: tuple[int, int] | None = None,
        agent: str | None = None,
        record: str | os.PathLike[str] | None = None,
        worktree: str | None = None,
        colours: Colours | None = None,
        base: str | None = None,
        sandbox: bool = False,
        unattended: bool = False,
    ) -> SessionInfo:
        """Runs a command, or `$SHELL`, by default in the caller's folder and environment. One string is one word."""
        request = wire.New(
            command=_words(command),
            name=name and to_wire(name),
            cwd=self._path("." if cwd is None else cwd),
            env=self._environment(env),
            umask=_umask(),
            size=size,
            colours=colours,
            agent=agent,
            record=None if record is None else self._path(record),
            worktree=worktree and to_wire(worktree),
        )
        if sandbox or unattended:
            request = worktrees.NewInSandbox(**asdict(request), base=base and to_wire(base), unattended=unattended)
        elif base is not None:
            request = worktrees.NewFromBase(**asdict(request), base=to_wire(base))
        return self._start_session(request)

    def fork(
        self,
        session: str,
        branch: str,
        *,
        run: Sequence[str] | str = (),
        agent: str | None = None,
        env: Mapping[str, str] | None = None,
        size: tuple[int, int] | None = None,
        colours: Colours | None = None,
    ) -> SessionInfo:
        """Makes a worktree on a new branch with a session's files as they are now, and a session with its conversation.

        That runs the command `run`, or else what the original runs. `problems` then names what was left out.
        """
        request = forks.Fork(
            session=session,
            branch=to_wire(branch),
            command=_words(run),
            agent=agent,
            env=self._environment(env),
            umask=_umask(),
            size=size,
            colours=colours,
        )
        return self._start_session(request)

    def conversations(
        self,
        *,
        here: bool = False,
        agent: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[ConversationInfo]:
        """The conversations that agents have stored, also outside ccmux, newest first. `problems` names damaged ones.

        With `here`, only those of the project of `cwd`, by default the caller's folder, and of its worktrees.
        """
        folder = self._path("." if cwd is None else cwd) if here else self._folder(cwd)
        request = ListConversations(cwd=folder, here=here, agent=agent and to_wire(agent), env=self._environment(env))
        listed = self._pool.request(request)
        self.problems = listed.problems
        return list(listed.conversations)

    def import_conversation(
        self,
        id: str,
        *,
        name: str | None = None,
        run: Sequence[str] | str = (),
        env: Mapping[str, str] | None = None,
        size: tuple[int, int] | None = None,
        colours: Colours | None = None,
    ) -> SessionInfo:
        """Goes on with a stored conversation in a new session, in its own folder, unless a process has it open.

        `id` may be a prefix that no other id has. `run` is the agent's command with its options, by default its name.
        """
        request = ImportConversation(
            id=to_wire(id),
            name=name and to_wire(name),
            command=_words(run),
            cwd=self._folder(None),
            env=self._environment(env),
            umask=_umask(),
            size=size,
            colours=colours,
        )
        return self._start_session(request)

    def resume(self, session: str | None = None) -> list[SessionInfo]:
        """Starts an ended session again, or every lost agent, each with its conversation."""
        request = wire.Resume(session=session, env=self._environment(None), umask=_umask())
        resumed = self._pool.request(request, IfNoServer.START)
        self.problems, self.notes = resumed.problems, resumed.notes
        return list(resumed.sessions)

    def ls(self) -> list[SessionInfo]:
        """All sessions. With no server, the stored ones."""
        if (listed := self._pool.request_if_running(wire.List())) is None:
            found, problems = stored.read_sessions(self._pool.paths, stored.StoredSession)
            self.problems = tuple(problems)
            return [stored.without_server(one.info) for one in found]
        self.problems = listed.problems
        return list(listed.sessions)

    def info(self, session: str) -> SessionInfo:
        return self._pool.request(wire.List(session=session)).sessions[0]

    def read(self, session: str, *, history: bool = False) -> str:
        """The screen as text, after the history if asked."""
        return self._pool.request(wire.Read(session=session, history=history)).text

    def log(self, session: str, *, last: int | None = None) -> Log:
        """The conversation in an agent's transcript, or its `last` entries. Others lack `has_transcript`."""
        return self._pool.request(GetLog(session=session, last=last))

    def search(
        self,
        pattern: str,
        *,
        sessions: Iterable[str] | str | None = None,
        literal: bool = False,
        ignore_case: bool | None = None,
        limit: int = DEFAULT_MATCHES,
    ) -> SearchResult:
        """The latest `limit` lines of each session that match a regex. By default case counts if it has a capital."""
        names = None if sessions is None else _words(sessions)
        return self._pool.request(
            Search(pattern=to_wire(pattern), sessions=names, literal=literal, ignore_case=ignore_case, limit=limit)
        )

    def keys(self, session: str, *keys: str, literal: bool = False) -> None:
        """Presses keys such as `Enter` or `C-c`. What is no key's name is typed, and with `literal` everything is."""
        self._pool.request(wire.Keys(session=session, keys=tuple(map(to_wire, keys)), literal=literal))

    def wait(self, session: str, states: str | Iterable[str], *, timeout: float | None = None) -> SessionInfo:
        """Returns once the session is in one of `states`, at once if it already is. It outlasts a lost server."""
        wanted = (states,) if isinstance(states, str) else tuple(states)
        return self._request_across_restarts(
            session, timeout, lambda uid, left: wire.Wait(session=uid, states=wanted, timeout=left)
        ).info

    def send(
        self,
        session: str,
        text: str,
        *,
        wait: bool = False,
        replace: bool = False,
        timeout: float | None = None,
        id: str | None = None,
        now: bool = False,
        shell: bool = False,
    ) -> Turn:
        """Submits a prompt once the agent is ready, and returns when its turn has begun or, with `wait`, finished.

        `replace` clears a draft in the input box. `now` submits it even in mid-turn. `shell` types it even where an
        agent has exited. It outlasts a lost server, and never submits the prompt twice.
        Nor does a call that repeats an earlier one's `id`.
        """
        if len(text.encode(errors="replace")) > driving.PROMPT_BYTES:
            raise CcmuxError(driving.TOO_LONG)
        if now and wait:
            raise CcmuxError("a prompt that is sent now has no turn of its own to wait for; use `result` after it")
        id = id or os.urandom(8).hex()

        def request(uid: str, left: float | None) -> Request[Turn]:
            if now:
                return driving.Steer(session=uid, text=text, replace=replace, timeout=left, id=id, shell=shell)
            return driving.Send(session=uid, text=text, wait=wait, replace=replace, timeout=left, id=id, shell=shell)

        return self._request_across_restarts(session, timeout, request)

    def result(self, session: str, *, timeout: float | None = None) -> Turn:
        """Waits for the latest turn to finish, as `send` does with `wait`: after an approval, say, or a timeout."""
        return self._request_across_restarts(
            session, timeout, lambda uid, left: driving.Result(session=uid, timeout=left)
        )

    def request(self, session: str, *, id: str | None = None) -> driving.WholeRequest:
        """All of what the open dialog asks: the tool, the full path, and the whole command, diff, plan or question.

        Unless it is `complete`, an approval may allow more than this shows.
        """
        return self._pool.request(driving.GetRequest(session=session, id=id and to_wire(id)))

    def approve(self, session: str, *, id: str | None = None) -> Answered:
        """Picks the open dialog's narrowest yes. With the `id` of a confirmation, only if that one is still open."""
        return self._pool.request(driving.Approve(session=session, id=id and to_wire(id)))

    def deny(self, session: str, *, id: str | None = None, reason: str | None = None) -> Answered:
        """Refuses what the open dialog asks. With a `reason`, it also tells the agent why."""
        id = id and to_wire(id)
        if reason is not None:
            return self._pool.request(driving.DenyWithReason(session=session, reason=to_wire(reason), id=id))
        return self._pool.request(driving.Deny(session=session, id=id))

    def answer(self, session: str, option: str | int, *, id: str | None = None, text: str | None = None) -> Answered:
        """Picks any option of the open dialog, by its text or by its number from 1. `text` fills in a text field."""
        option, id = to_wire(option) if isinstance(option, str) else option, id and to_wire(id)
        if text is not None:
            return self._pool.request(driving.AnswerWithText(session=session, option=option, text=to_wire(text), id=id))
        return self._pool.request(driving.Answer(session=session, option=option, id=id))

    def interrupt(self, session: str) -> None:
        """Stops the turn, if one runs, and returns once it has stopped."""
        self._pool.request(driving.Interrupt(session=session))

    def rename(self, session: str, name: str) -> SessionInfo:
        return self._pool.request(wire.Rename(session=session, name=to_wire(name))).info

    def kill(self, session: str) -> str | None:
        """Ends and removes a session. Returns the shell command that resumes its conversation, if it had one."""
        return self._pool.request(wire.Kill(session=session)).sessions[0].resume

    def diff(
        self,
        name: str,
        *,
        stat: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        turn: int | None = None,
        against: str | None = None,
    ) -> Changes:
        """What a session or a worktree has changed, committed or not. With `stat`, there is no patch.

        With `turn`, only what that turn changed; -1 is the latest. With `against`, how its result differs from that of
        another session or worktree.
        """
        if turn is not None and against is not None:
            raise CcmuxError("a turn cannot be compared with another result; ask for one or the other")
        if turn is not None:
            return self._pool.request(
                turns.DiffTurn(session=to_wire(name), turn=turn, stat=stat, cwd=self._folder(cwd))
            )
        request = worktrees.Diff(session=to_wire(name), stat=stat, cwd=self._folder(cwd), env=self._environment(None))
        if against is not None:
            request = forks.DiffAgainst(**asdict(request), other=to_wire(against))
        return self._pool.request(request)

    def review(self, name: str, *, since_review: bool = False, cwd: str | os.PathLike[str] | None = None) -> Review:
        """A `diff` with its comments and the files that are `read`; or only what has changed since the last review."""
        return self._pool.request(review.GetReview(**self._checkout(name, cwd), since_review=since_review))

    def file_text(self, name: str, tree: str, path: str, *, cwd: str | os.PathLike[str] | None = None) -> str:
        """A whole file, as the `tree` of a review has it."""
        request = review.GetFileText(**self._checkout(name, cwd), tree=to_wire(tree), path=to_wire(path))
        return self._pool.request(request).text

    def mark_read(
        self,
        name: str,
        tree: str,
        paths: Iterable[str] | str,
        *,
        read: bool = True,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        """Remembers that these files of a review's `tree` were read. A file that changes is unread again."""
        where = self._checkout(name, cwd)
        self._pool.request(review.MarkRead(**where, tree=to_wire(tree), paths=_words(paths), read=read))

    def finish_review(self, name: str, tree: str, *, cwd: str | os.PathLike[str] | None = None) -> None:
        """Makes a review's `tree` the one from which `since_review` counts. `send_comments` does that too."""
        self._pool.request(review.FinishReview(**self._checkout(name, cwd), tree=to_wire(tree)))

    def add_comment(
        self,
        name: str,
        path: str,
        line: int,
        text: str,
        *,
        side: Side = "new",
        tree: str | None = None,
        base: str | None = None,
        key: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> Comment:
        """Comments on a line of a file, as it is now or as a review's `tree` has it. The comment follows that line."""
        request = review.AddComment(
            **self._checkout(name, cwd),
            path=to_wire(path),
            line=line,
            text=text.encode(errors="replace").decode(),
            side=side,
            base=base and to_wire(base),
            tree=tree and to_wire(tree),
            key=key or os.urandom(8).hex(),
        )
        return self._pool.request(request).comments[0]

    def comments(self, name: str, *, cwd: str | os.PathLike[str] | None = None) -> list[Comment]:
        """The comments on the work of a session or a worktree, each where its line is now."""
        listed = self._pool.request(review.ListComments(**self._checkout(name, cwd)))
        self.notes = listed.notes
        return list(listed.comments)

    def remove_comments(
        self, name: str, ids: Iterable[str] | str, *, cwd: str | os.PathLike[str] | None = None
    ) -> list[Comment]:
        return list(self._pool.request(review.RemoveComments(**self._checkout(name, cwd), ids=_words(ids))).comments)

    def send_comments(
        self, name: str, *, tree: str | None = None, key: str | None = None, cwd: str | os.PathLike[str] | None = None
    ) -> list[Comment]:
        """Gives the agent the comments that it has not had, as one prompt with their code quoted. Returns those."""
        where, key = self._checkout(name, cwd), key or os.urandom(8).hex()
        sent = self._pool.request(review.SendComments(**where, tree=tree and to_wire(tree), key=key), IfNoServer.START)
        self.notes = sent.notes
        return list(sent.comments)

    def turns(self, name: str, *, cwd: str | os.PathLike[str] | None = None) -> list[TurnInfo]:
        """An agent's turns and what each changed, the oldest first. They outlast the session."""
        return list(self._pool.request(turns.ListTurns(session=to_wire(name), cwd=self._folder(cwd))).turns)

    def undo(
        self,
        name: str,
        *,
        turn: int | None = None,
        restore: int | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> Undone:
        """Puts back the files that a turn changed, by default the latest that is not undone. Raises `AgentBusy`.

        What it replaces is saved: give the result's `saved` as `restore` to take it back.
        """
        return self._pool.request(turns.Undo(session=to_wire(name), turn=turn, restore=restore, cwd=self._folder(cwd)))

    def merge(
        self,
        name: str,
        *,
        message: str | None = None,
        squash: bool = False,
        check: str | None = None,
        no_check: bool = False,
        into: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        tree: str | None = None,
    ) -> Merged:
        """Rebases the worktree of a session or a branch, runs the check, and fast-forwards. It outlasts a lost server.

        `message` commits what is uncommitted. With the `tree` of a `diff`, it is refused unless that is still the work.
        After any error, as `MergeConflict` or `CheckFailed`, nothing is merged. A `KeyboardInterrupt` stops the merge.
        """
        request = merging.Merge(
            name=to_wire(name),
            cwd=self._folder(cwd),
            env=self._environment(None),
            message=message and to_wire(message),
            squash=squash,
            into=into and to_wire(into),
            check=check and to_wire(check),
            no_check=no_check,
            key=(key := os.urandom(8).hex()),
        )
        if tree is not None:
            request = merging.MergeTree(**asdict(request), tree=to_wire(tree))
        return self._request_landing(request, key)

    def sync(self, name: str, *, cwd: str | os.PathLike[str] | None = None) -> pull_requests.Synced:
        """Fetches, and brings a worktree's branch up to date with its base's upstream. It lands and pushes nothing."""
        key = os.urandom(8).hex()
        return self._request_landing(pull_requests.SyncBranch(**self._checkout(name, cwd), key=key), key)

    def pr(
        self,
        name: str,
        *,
        message: str | None = None,
        draft: bool = False,
        no_check: bool = False,
        tree: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> pull_requests.Pushed:
        """Commits, checks and pushes a worktree's branch, and opens or updates its one pull request.

        The arguments and the errors are as for `merge`. It never overwrites a commit that someone else has pushed.
        """
        request = pull_requests.OpenPullRequest(
            **self._checkout(name, cwd),
            message=message and to_wire(message),
            draft=draft,
            no_check=no_check,
            tree=tree and to_wire(tree),
            key=(key := os.urandom(8).hex()),
        )
        return self._request_landing(request, key)

    def issue(self, number: int, *, cwd: str | os.PathLike[str] | None = None) -> pull_requests.Issue:
        """An issue from the forge of the repository at `cwd`. Its `as_task()` is a text for `add_task`."""
        request = pull_requests.GetIssue(number=number, cwd=self._folder(cwd), env=self._environment(None))
        return self._pool.request(request)

    def worktrees(self, *, cwd: str | os.PathLike[str] | None = None, all: bool = False) -> list[WorktreeInfo]:
        """Those of the repository at `cwd`. With none there, or with `all`: of each that ccmux has used one in."""
        request = worktrees.ListWorktrees(cwd=self._folder(cwd), env=self._environment(None), all=all)
        return list(self._pool.request(request).worktrees)

    def remove_worktree(
        self,
        name: str,
        *,
        force: bool = False,
        teardown: bool = True,
        kill: bool = False,
        cwd: str | os.PathLike[str] | None = None,
    ) -> WorktreeRemoved:
        """Refuses to lose work. `force` gives up uncommitted files, and keeps a branch that is not merged.

        With `kill`, its sessions go too, if they are at rest.
        """
        request = (worktrees.CleanUp if kill else worktrees.RemoveWorktree)(
            name=to_wire(name),
            cwd=self._folder(cwd),
            force=force,
            env=self._environment(None),
            no_teardown=not teardown,
        )
        return self._pool.request(request)

    def worktree_path(self, name: str, *, cwd: str | os.PathLike[str] | None = None) -> str:
        """The folder of the worktree of a session or a branch."""
        request = pruning.FindWorktree(name=to_wire(name), cwd=self._folder(cwd), env=self._environment(None))
        return from_wire(self._pool.request(request).path)

    def prune_worktrees(
        self,
        *,
        kill: bool = False,
        dry_run: bool = False,
        teardown: bool = True,
        cwd: str | os.PathLike[str] | None = None,
    ) -> list[pruning.PrunedWorktree]:
        """Removes each worktree of the repository at `cwd` whose work has landed. Each other one has a `reason`."""
        request = pruning.PruneWorktrees(
            cwd=self._path("." if cwd is None else cwd),
            env=self._environment(None),
            kill=kill,
            dry_run=dry_run,
            no_teardown=not teardown,
        )
        return list(self._pool.request(request).worktrees)

    def repository_commands(
        self, cwd: str | os.PathLike[str] | None = None, *, name: str | None = None
    ) -> RepositoryCommands:
        """What `.ccmux.yaml` holds in the repository at `cwd`, or in that of the worktree `name`."""
        request = merging.GetCommands(cwd=self._folder(cwd), name=name and to_wire(name), env=self._environment(None))
        return self._pool.request(request)

    def trust(
        self, cwd: str | os.PathLike[str] | None = None, *, digest: str | None = None, revoke: bool = False
    ) -> RepositoryCommands:
        """Lets a repository's commands run until they change. With a `digest`, only if they are still those."""
        request = merging.Trust(cwd=self._folder(cwd), env=self._environment(None), digest=digest, revoke=revoke)
        return self._pool.request(request)

    def add_task(
        self,
        text: str,
        *,
        to: str | None = None,
        worktree: str | None = None,
        base: str | None = None,
        run: Sequence[str] | str = (),
        cwd: str | os.PathLike[str] | None = None,
        check: str | None = None,
        attempts: int = 3,
        after: Iterable[str] | str = (),
        merge: bool = False,
        on: str | None = None,
        remove: bool = False,
        sandbox: bool = False,
        unattended: bool | None = None,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        max_time: float | None = None,
        pr: bool = False,
        draft: bool = False,
        issue: int | None = None,
        review: Iterable[str] | str = (),
        other_runs: Iterable[Sequence[str] | str] = (),
        fallback: Sequence[str] | str | None = None,
        env: Mapping[str, str] | None = None,
        key: str | None = None,
    ) -> Task:
        """Queues a prompt for the session `to`, or for a new one in a `worktree`. As `run`, one string is one word.

        `review` is an agent's command line, or "me", or both. Each of the `other_runs` gets a task of its own in the
        same `group`. `fallback` is like `run`, and takes over at a usage limit; `()` sets aside the config's. A call
        that repeats an earlier one's `key` adds nothing, and returns that task.
        """
        if len(text.encode(errors="replace")) > driving.PROMPT_BYTES:
            raise CcmuxError(driving.TOO_LONG)
        request = tasks.AddTask(
            text=text.encode(errors="replace").decode(),
            to=to and to_wire(to),
            worktree=worktree and to_wire(worktree),
            base=base and to_wire(base),
            run=_words(run),
            cwd=None if worktree is None else self._path("." if cwd is None else cwd),
            check=check and to_wire(check),
            attempts=attempts,
            after=_words(after),
            merge=merge,
            env=self._environment(env),
            umask=_umask(),
            key=key or os.urandom(8).hex(),
        )
        terms = _task_limits(max_cost, max_tokens, max_time)
        terms.update(on=on and to_wire(on), remove=remove or None, sandbox=sandbox or None, unattended=unattended)
        terms.update(
            pr=pr or None, draft=draft or None, issue=issue, fallback=None if fallback is None else _words(fallback)
        )
        terms.update(_reviews(review), other_runs=tuple(map(_words, other_runs)) or None)
        if terms := {name: value for name, value in terms.items() if value is not None}:
            request = tasks.AddTaskWithTerms(**asdict(request), **terms)
        added = self._pool.request(request, IfNoServer.START)
        self.problems = added.problems
        return added.task

    def tasks(self) -> list[TaskInfo]:
        """All tasks, the oldest first. With no server, the stored ones."""
        listed = self._pool.request(tasks.ListTasks())
        self.problems = listed.problems
        return list(listed.tasks)

    def task(self, id: str) -> Task:
        return self._pool.request(tasks.ShowTask(id=to_wire(id))).task

    def task_log(self, id: str, *, last: int | None = None) -> Log:
        """A task's part of its agent's conversation, also once its session is gone."""
        return self._pool.request(task_reports.GetTaskLog(id=to_wire(id), last=last))

    def task_diff(self, id: str, *, stat: bool = False) -> Changes:
        """What a task in a worktree has changed, also once that worktree is gone. With `stat`, there is no patch."""
        return self._pool.request(task_reports.DiffTask(id=to_wire(id), stat=stat, env=self._environment(None)))

    def report(self, seconds: float = task_reports.DEFAULT_PERIOD_S) -> task_reports.TaskReport:
        """What tasks have done in the last `seconds`, and those that have yet to end. What needs the user is first."""
        return self._pool.request(task_reports.GetReport(seconds=seconds, env=self._environment(None)))

    def wait_tasks(self, ids: Iterable[str] | str, *, timeout: float | None = None) -> list[TaskInfo]:
        """Returns them once all have ended, in whatever state, or at the timeout if one has failed by then.

        It starts a server if they need one, and outlasts a lost one.
        """
        wanted, began = _words(ids), time.monotonic()
        if any(task.id in wanted and not task.state.ended for task in self.tasks()):
            self._pool.request(tasks.ListTasks(), IfNoServer.START)
        while True:
            try:
                return list(self._pool.request(tasks.WaitTasks(ids=wanted, timeout=_time_left(timeout, began))).tasks)
            except NoServer:
                if self._pool.closed:
                    raise
                self._pool.request(tasks.ListTasks(), IfNoServer.FAIL)

    def cancel_task(self, id: str) -> Task:
        """Ends a task, and stops its turn or its check. Its session and its worktree stay."""
        return self._pool.request(tasks.CancelTask(id=to_wire(id))).task

    def retry_task(
        self, id: str, *, max_cost: float | None = None, max_tokens: int | None = None, max_time: float | None = None
    ) -> Task:
        """Queues a failed or cancelled task again, from the step that it had reached and with new attempts."""
        request = tasks.RetryTask(id=to_wire(id), env=self._environment(None), umask=_umask())
        if limits := _task_limits(max_cost, max_tokens, max_time):
            request = tasks.RetryTaskWithLimits(**asdict(request), **limits)
        return self._pool.request(request, IfNoServer.START).task

    def accept_task(self, id: str, *, tree: str | None = None) -> Task:
        """Takes a task's work as it is, where the task waits for a review or a reply. Its merge then goes ahead.

        With the `tree` of a `diff` or a `review`, it is refused unless that is still the work.
        """
        request = tasks.AcceptTask(id=to_wire(id))
        if tree is not None:
            request = tasks.AcceptTree(id=request.id, tree=to_wire(tree))
        return self._pool.request(request, IfNoServer.START).task

    def events(
        self, *, since: int | None = None, session: str | None = None, follow: bool = True
    ) -> Generator[Event, None, None]:
        """A snapshot and then every event, or every event after `since`. It reconnects without loss."""
        with contextlib.closing(subscribe(self._pool, since, session, follow=follow)) as events:
            yield from (event for event in events if not isinstance(event, HostStatus))

    def _start_session(self, request: Request[wire.SessionReply]) -> SessionInfo:
        started = self._pool.request(request, IfNoServer.START)
        self.problems = started.problems
        return started.info

    def _request_across_restarts(
        self, session: str, timeout: float | None, request: Callable[[str, float | None], Request[Reply]]
    ) -> Reply:
        """Repeats a request, made from the uid and the time that is left, to each server that follows a lost one."""
        began = time.monotonic()
        uid = self.info(session).uid
        while True:
            try:
                return self._pool.request(request(uid, _time_left(timeout, began)))
            except NoServer:
                if self._pool.closed:
                    raise
                self.info(uid)

    def _request_landing(self, request: Request[Reply], key: str) -> Reply:
        """Repeats the request to each server that follows a lost one. A `KeyboardInterrupt` stops the landing."""
        if_none = IfNoServer.START
        while True:
            try:
                return self._pool.request(request, if_none)
            except KeyboardInterrupt:
                with contextlib.suppress(CcmuxError):
                    self._pool.request_if_running(merging.CancelMerge(key=key))
                raise
            except NoServer:
                if self._pool.closed:
                    raise
                self._pool.request(wire.List(), if_none := IfNoServer.FAIL)

    def _checkout(self, name: str, cwd: str | os.PathLike[str] | None) -> dict[str, Any]:
        """The fields by which a request names a session or a worktree."""
        return {"name": to_wire(name), "cwd": self._folder(cwd), "env": self._environment(None)}

    def _path(self, path: str | os.PathLike[str]) -> str:
        if self._pool.host:
            return to_wire(os.fspath(path))
        try:
            return to_wire(os.path.abspath(path))
        except FileNotFoundError:
            raise NotFound("the current folder no longer exists; change to another") from None

    def _folder(self, cwd: str | os.PathLike[str] | None) -> str | None:
        """None if the current folder is gone, as a worktree may be; a name is then looked for everywhere."""
        with contextlib.suppress(NotFound):
            return self._path("." if cwd is None else cwd)
        return None

    def _environment(self, env: Mapping[str, str] | None) -> dict[str, str] | None:
        return None if self._pool.host else wire_environment(env)  # the caller's variables never leave this machine


class PooledClient(Client):
    """A `Client` on a pool that the caller has made, and also uses for requests that are not public."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = self.pool = pool
        self.problems = ()


def _words(given: Iterable[str] | str) -> tuple[str, ...]:
    return tuple(map(to_wire, [given] if isinstance(given, str) else given))


def _time_left(timeout: float | None, began: float) -> float | None:
    return max(0.0, timeout - (time.monotonic() - began)) if timeout and timeout > 0 else timeout


_UMASK_LOCK = threading.Lock()


def _task_limits(cost: float | None, tokens: int | None, seconds: float | None) -> dict[str, Any]:
    """Those that are given. They are checked here too, since JSON would turn nan into no limit at all."""
    tasks.check_limits(cost, tokens, seconds)
    given = {"max_cost": cost, "max_tokens": tokens, "max_time": seconds}
    return {name: value for name, value in given.items() if value is not None}


def _reviews(given: Iterable[str] | str) -> dict[str, Any]:
    lines = _words(given)
    if len(agents := [line for line in lines if line != "me"]) > 1:
        raise CcmuxError("a task has at most one reviewing agent; give one command, and `me` besides if you like")
    try:
        reviewer = tuple(shlex.split(agents[0])) if agents else None
    except ValueError as error:
        raise CcmuxError(f"the reviewer's command cannot be read: {str(error).lower()}") from None
    if reviewer == ():
        raise CcmuxError("the reviewer's command is empty; name an agent, or `me`")
    return {"reviewer": reviewer, "needs_accept": "me" in lines or None}


def _umask() -> int:
    with _UMASK_LOCK:  # it can be read only by setting it
        mask = os.umask(0o077)
        os.umask(mask)
    return mask
