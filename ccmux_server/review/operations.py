"""The requests of a review: what it shows, what has been read, and its comments.

Comments are sent in three steps: the record says which prompt is about to be queued, the prompt is queued, and the
record marks the comments as sent. Whoever finds the first step without the third asks the session whether it has that
prompt. So after a crash the comments have either been sent once, or are still unsent.
"""

import contextlib
import os
import secrets
import time
from collections.abc import AsyncIterator, Collection, Sequence

import trio
from msgspec.structs import asdict, replace

from ccmux.base.message import Done
from ccmux.base.text import counted, named, one_line, plain_text, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.events import CommentsChanged, SessionInfo
from ccmux.wire import review as wire
from ccmux.wire.driving import PROMPT_BYTES, QueuePrompt
from ccmux.wire.review import Comment, CommentList
from ccmux.wire.worktrees import Changes
from ccmux_server.checkouts.diffs import OpenWork, find_checkout, open_work
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.driving.operations import check_id
from ccmux_server.driving.prompt_queue import PromptQueue
from ccmux_server.operation import Caller, operation
from ccmux_server.review import placing, since
from ccmux_server.review.placing import TreeFiles
from ccmux_server.review.prompt import prompt_for
from ccmux_server.review.record import KeptTree, Reviewed, ReviewRecord, Sending, StoredComment
from ccmux_server.review.store import ReviewFolder, ReviewStore
from ccmux_server.review.trees import TreeEntry
from ccmux_server.system import disks

MAX_COMMENTS = 1000
MAX_TEXT_CHARACTERS = 10_000
_MAX_READ_FILES = 20_000
_PROMPT_PREFIX = "comments-"


class Reviews:
    def __init__(self, folder: str, checkouts: Checkouts, prompts: PromptQueue) -> None:
        self._store = ReviewStore(folder)
        self._checkouts = checkouts
        self._prompts = prompts

    # Reading

    @operation(stored=True, waits=True, runs_git=True)
    async def get_review(self, caller: Caller, request: wire.GetReview) -> wire.Review:
        path = await find_checkout(self._checkouts, caller, request.name, request.cwd)
        async with self._open(path, caller) as folder, open_work(self._checkouts, path, caller.env) as work:
            record = folder.record
            changes = await _changes_since(folder, work) if request.since_review else None
            compared_with = changes.base if changes else None
            changes, kept, comments = await _compare_and_place(folder, work, changes)
            kept.shown, kept.since = True, compared_with
            marked = [one.path for one in changes.files if one.path in record.read]
            entries = await folder.trees.entries(kept.tree, marked)
            await folder.save()
        agent, found = None, work.worktree
        with contextlib.suppress(CcmuxError):
            agent = self._agent(path, request.name)
        return wire.Review(
            **asdict(replace(changes, notes=(*changes.notes, *folder.notes))),
            comments=comments,
            read=tuple(one for one in marked if record.read[one] == _version(entries.get(one))),
            reviewed_at=record.reviewed.at if record.reviewed else None,
            since_review=kept.since is not None,
            checkout=path,
            uid=agent.uid if agent else None,
            repository=to_wire(found.repository.path) if found else None,
            branch=to_wire(found.listed.branch) if found and found.listed.branch else None,
        )

    @operation(stored=True, waits=True, runs_git=True)
    async def get_file_text(self, caller: Caller, request: wire.GetFileText) -> wire.FileText:
        path = await find_checkout(self._checkouts, caller, request.name, request.cwd)
        async with self._open(path, caller) as folder:
            files = await TreeFiles.read(folder, folder.shown(request.tree).tree, [request.path])
        content = files.text(request.path)
        return wire.FileText(text=await trio.to_thread.run_sync(lambda: to_wire(os.fsdecode(content))))

    @operation(stored=True, runs_git=True)
    async def mark_read(self, caller: Caller, request: wire.MarkRead) -> Done:
        path, paths = await find_checkout(self._checkouts, caller, request.name, request.cwd), set(request.paths)
        async with self._open(path, caller) as folder:
            kept = folder.shown(request.tree)
            entries = await folder.trees.entries(kept.tree, paths)
            unknown = paths - entries.keys() - set(kept.unknown)
            last = folder.record.reviewed
            for old in filter(None, (kept.base, kept.since, last.tree if last else None)):
                unknown -= (await folder.trees.entries(old, unknown)).keys()
            if unknown:
                raise NotFound(f"that review has no file {named(unknown)}")
            marks = [one for one in folder.record.read.items() if one[0] not in paths]
            marks += [(one, _version(entries.get(one))) for one in sorted(paths) if request.read]
            folder.record.read = dict(marks[-_MAX_READ_FILES:])
            await folder.save()
        return Done()

    @operation(stored=True, runs_git=True)
    async def finish_review(self, caller: Caller, request: wire.FinishReview) -> Done:
        async with self._open(
            await find_checkout(self._checkouts, caller, request.name, request.cwd), caller
        ) as folder:
            folder.record.reviewed = _finished(folder.shown(request.tree))
            await folder.save()
        return Done()

    # Comments

    @operation(stored=True, waits=True, runs_git=True)
    async def list_comments(self, caller: Caller, request: wire.ListComments) -> CommentList:
        async with self._open(
            await find_checkout(self._checkouts, caller, request.name, request.cwd), caller
        ) as folder:
            comments = await self._place_now(folder, caller, folder.record.comments)
            with contextlib.suppress(CcmuxError):  # nothing has changed that the next request cannot work out again
                await folder.save()
        return CommentList(comments=comments, notes=tuple(folder.notes))

    @operation(stored=True, runs_git=True)
    async def add_comment(self, caller: Caller, request: wire.AddComment) -> CommentList:
        text, key = _checked_text(request.text), _checked_key("add", request.key)
        path = await find_checkout(self._checkouts, caller, request.name, request.cwd)
        async with self._open(path, caller) as folder:
            record = folder.record
            kept = await self._keep_now(folder, caller) if request.tree is None else folder.shown(request.tree)
            if key in record.keys:
                if comments := await placing.place(folder, kept, _with_ids(record, record.keys[key])):
                    return CommentList(comments=comments)
                raise NotFound("the comment with that key has been removed since")
            if len(record.comments) >= MAX_COMMENTS:
                raise CcmuxError(f"this work has its limit of {MAX_COMMENTS:,} comments; remove some")
            stored = await _attach(folder, kept, request, text, caller.who)
            comments = await placing.place(folder, kept, [stored])
            folder.remember(key, [stored.made.id])
            await self._save_comments(folder, caller.who)
        return CommentList(comments=comments, notes=tuple(folder.notes))

    async def add_findings(
        self,
        path: str,
        caller: Caller,
        tree: str,
        findings: Sequence[tuple[str, int, str]],
        *,
        by: str,
        key: str,
        sent: bool,
    ) -> list[Comment]:
        """Stores a reviewing agent's findings, each a path, a line and a text, and returns them as `tree` has them.

        `path` is the checkout's top, and the repository has the objects of `tree`. A finding that names no line of
        `tree` is passed over, and a long text is cut. A call that repeats an earlier one's `key` adds nothing.
        """
        key = f"findings:{key}"
        async with self._open(path, caller) as folder:
            record = folder.record
            async with open_work(self._checkouts, path, caller.env) as work:
                kept = await folder.keep(work.git, work.base, tree)
            if key not in record.keys:
                findings = [(os.path.normpath(one[0]).removeprefix(f"{path}/"), *one[1:]) for one in findings]
                files = await TreeFiles.read(folder, tree, {one[0] for one in findings})
                added = await trio.to_thread.run_sync(_attach_findings, folder, files, findings, by)
                _mark_sent(added, time.time() if sent else None)
                folder.remember(key, [one.made.id for one in added])
                await self._save_comments(folder, by)
            return list(await placing.place(folder, kept, _with_ids(record, record.keys[key])))

    @operation(stored=True, runs_git=True)
    async def remove_comments(self, caller: Caller, request: wire.RemoveComments) -> CommentList:
        async with self._open(
            await find_checkout(self._checkouts, caller, request.name, request.cwd), caller
        ) as folder:
            record, ids = folder.record, set(request.ids)
            if unknown := ids - {one.made.id for one in record.comments}:
                raise NotFound(f"this work has no comment {named(unknown)}, so none was removed")
            removed = await self._place_now(folder, caller, _with_ids(record, ids))
            record.comments = [one for one in record.comments if one.made.id not in ids]
            await self._save_comments(folder, caller.who)
        return CommentList(comments=removed)

    # Sending

    @operation(runs_git=True)
    async def send_comments(self, caller: Caller, request: wire.SendComments) -> CommentList:
        key = _checked_key("send", request.key) or secrets.token_hex(8)
        path = await find_checkout(self._checkouts, caller, request.name, request.cwd)
        async with self._open(path, caller) as folder:
            record = folder.record
            if key in record.keys:
                return CommentList(comments=await self._place_now(folder, caller, _with_ids(record, record.keys[key])))
            if not (unsent := [one for one in record.comments if one.made.sent_at is None]):
                raise CcmuxError("there is nothing to send, as this work has no unsent comments")
            shown = None if request.tree is None else folder.shown(request.tree)
            now = await self._keep_now(folder, caller)
            comments = await trio.to_thread.run_sync(_those_that_fit, await placing.place(folder, now, unsent))
            text, agent = await trio.to_thread.run_sync(prompt_for, comments), self._agent(path, request.name)
            ids, reviewed = [one.id for one in comments], _finished(shown or now)
            prompt = _PROMPT_PREFIX + secrets.token_hex(8)
            record.sending = Sending(key=key, uid=agent.uid, prompt=prompt, ids=ids, reviewed=reviewed)
            await folder.save()
            with trio.CancelScope(shield=True):
                self._agent(path, agent.uid)
                await self._prompts.queue_prompt(caller, QueuePrompt(session=agent.uid, text=text, id=prompt))
                _finish_sending(folder)
                with contextlib.suppress(CcmuxError):  # the next request finds out from the session that they were sent
                    await folder.save()
                self._checkouts.events.publish(CommentsChanged(path=path, by=caller.who))
        if left := len(unsent) - len(comments):
            folder.notes.append(f"{counted(left, 'comment')} did not fit in the prompt; send again")
        sent = tuple(replace(one, sent_at=reviewed.at) for one in comments)
        return CommentList(comments=sent, notes=tuple(folder.notes))

    async def take_back(self, prompt: str) -> None:
        """Makes the comments of a queued prompt unsent again, since it will not be typed."""

        def unsend(record: ReviewRecord) -> bool:
            _mark_sent(held := [one for one in record.comments if one.prompt == prompt], None)
            return bool(held)

        if prompt.startswith(_PROMPT_PREFIX):
            for path in await self._store.update_all(unsend):
                self._checkouts.events.publish(CommentsChanged(path=path, by="user"))

    def _agent(self, path: str, name: str) -> SessionInfo:
        """Who gets the comments: the session `name` if an agent runs in it, or else the checkout's only agent."""
        sessions = self._checkouts.sessions
        agents = [
            one.info for one in sessions.running() if one.info.agent and self._checkouts.of(one.info).path == path
        ]
        if (session := sessions.get(name)) and session.info.agent and session.info in agents:
            return session.info
        if session or not agents:
            where = f"session {session.name}" if session else one_line(path)
            raise CcmuxError(f"no agent runs in {where}, so the comments were not sent; start or resume one")
        if len(agents) > 1:
            raise CcmuxError(f"the sessions {named(one.name for one in agents)} each have an agent there; name one")
        return agents[0]

    def _was_queued(self, sending: Sending) -> bool:
        session = self._checkouts.sessions.get(sending.uid)
        known = [*session.record.sent_ids, *(one.id for one in session.info.queued)] if session else []
        return sending.prompt in known

    # Merges and removals

    async def notes_on_merge(self, path: str) -> list[str]:
        records = await self._store.records_of(path)
        unsent = sum(one.made.sent_at is None for record in records for one in record.comments)
        return [f"this work has {counted(unsent, 'unsent comment')}; `ccmux comment ls` lists them"] if unsent else []

    async def clear(self, path: str) -> list[str]:
        """For a worktree that has been removed. Returns notes for the user."""
        return await self._store.clear(path)

    # Storing

    @contextlib.asynccontextmanager
    async def _open(self, path: str, caller: Caller) -> AsyncIterator[ReviewFolder]:
        async with self._store.open(path, self._checkouts.at(path).git(caller.env)) as folder:
            if folder.record.sending and self._was_queued(folder.record.sending):
                _finish_sending(folder)
            folder.record.sending = None
            yield folder

    async def _keep_now(self, folder: ReviewFolder, caller: Caller) -> KeptTree:
        async with open_work(self._checkouts, folder.record.checkout, caller.env) as work:
            return await _keep(folder, work)

    async def _place_now(
        self, folder: ReviewFolder, caller: Caller, comments: Sequence[StoredComment]
    ) -> tuple[Comment, ...]:
        return await placing.place(folder, await self._keep_now(folder, caller), comments) if comments else ()

    async def _save_comments(self, folder: ReviewFolder, by: str) -> None:
        await folder.save()
        self._checkouts.events.publish(CommentsChanged(path=folder.record.checkout, by=by))


async def _keep(folder: ReviewFolder, work: OpenWork) -> KeptTree:
    kept = await folder.keep(work.git, work.base, work.tree, work.unknown)
    kept.unknown = tuple(map(to_wire, work.unknown))  # a nested repository comes and goes while the tree is the same
    return kept


async def _changes_since(folder: ReviewFolder, work: OpenWork) -> Changes | None:
    """None if there is no last review that can be read."""
    if (reviewed := folder.record.reviewed) is None:
        return None
    kept = await _keep(folder, work)
    try:
        changes = await since.changes_since(folder, reviewed, kept, in_worktree=bool(work.worktree))
    except CcmuxError as error:
        if error.problem == disks.DISK_FULL:
            raise
        folder.notes.append(f"this is all of the work, as the last review cannot be read: {error.cause}")
        return None
    return replace(changes, tree=work.tree, landed=work.landed, notes=(*work.notes, *changes.notes))


async def _compare_and_place(
    folder: ReviewFolder, work: OpenWork, changes: Changes | None
) -> tuple[Changes, KeptTree, tuple[Comment, ...]]:
    """Unless `changes` are given, git makes the patch while the tree is copied, since both take about as long."""

    async def compare() -> None:
        nonlocal changes
        changes = changes or await work.changes(patch=True)

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(compare)
            kept = await _keep(folder, work)
            comments = await placing.place(folder, kept, folder.record.comments)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    assert changes
    return changes, kept, comments


async def _attach(folder: ReviewFolder, work: KeptTree, request: wire.AddComment, text: str, by: str) -> StoredComment:
    path, old = os.path.normpath(request.path), request.base or (request.tree and work.since) or work.base
    if request.side == "new":
        files = await TreeFiles.read(folder, work.tree, [path])
    elif any((one.tree, one.base) == (work.tree, old) for one in folder.record.trees):
        files, path = await placing.old_side(folder, old, work.tree, path, "the base")
    elif any(one.tree == old for one in folder.record.trees):
        return await since.attach_to_old_side(folder, work, old, request, text, by)
    else:
        raise NotFound(f"no recent review of this work has the base {one_line(old, 80)!r}; open the review again")
    return await trio.to_thread.run_sync(placing.attach, folder, files, path, request.line, text, request.side, by)


def _attach_findings(
    folder: ReviewFolder, files: TreeFiles, findings: Sequence[tuple[str, int, str]], by: str
) -> list[StoredComment]:
    added = []
    for path, line, text in findings[:MAX_COMMENTS]:
        with contextlib.suppress(CcmuxError):
            checked = _checked_text(text.strip()[:MAX_TEXT_CHARACTERS])
            added.append(placing.attach(folder, files, path, line, checked, "new", by))
    return added


def _finish_sending(folder: ReviewFolder) -> None:
    record = folder.record
    assert record.sending
    _mark_sent(_with_ids(record, record.sending.ids), record.sending.reviewed.at, record.sending.prompt)
    folder.remember(record.sending.key, record.sending.ids)
    record.reviewed, record.sending = record.sending.reviewed, None


def _mark_sent(comments: Sequence[StoredComment], at: float | None, prompt: str | None = None) -> None:
    for one in comments:
        one.made, one.prompt = replace(one.made, sent_at=at), prompt


def _those_that_fit(comments: Sequence[Comment]) -> Sequence[Comment]:
    while len(prompt_for(comments).encode()) > PROMPT_BYTES:
        comments = comments[: len(comments) * 3 // 4]
    return comments


def _finished(kept: KeptTree) -> Reviewed:
    return Reviewed(tree=kept.tree, base=kept.base, at=time.time(), unknown=kept.unknown)


def _with_ids(record: ReviewRecord, ids: Collection[str]) -> list[StoredComment]:
    return [one for one in record.comments if one.made.id in ids]


def _version(entry: TreeEntry | None) -> str:
    return f"{entry.mode} {entry.id}" if entry else "deleted"


def _checked_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise CcmuxError(f"the comment is over {MAX_TEXT_CHARACTERS:,} characters; make it shorter")
    if not (text := plain_text(text).strip()):
        raise CcmuxError("the comment is empty; say what should change")
    return text


def _checked_key(kind: str, key: str | None) -> str | None:
    check_id(key or "")
    return f"{kind}:{key}" if key else None
