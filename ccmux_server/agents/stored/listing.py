"""Lists the conversations that agents have stored. All of it reads the disk, so call it in a thread."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ccmux.base import limits
from ccmux.base.digest import digest_of
from ccmux.base.text import one_line
from ccmux.rules.launch import LaunchRules, StoredRules, StoredValue
from ccmux_server.agents import databases
from ccmux_server.agents.conversation import profile_of
from ccmux_server.agents.json_values import field
from ccmux_server.agents.profile import SESSION_ID, has_begun
from ccmux_server.agents.stored import places
from ccmux_server.agents.stored.places import AgentFolder, FoundPath
from ccmux_server.agents.stored_files import StoredFile, Unreadable, read_ahead, status_of_file, value_in

_COMPRESSED = (b"\x28\xb5\x2f\xfd", b"\x1f\x8b")
"""How a file of zstd or gzip begins."""
_FILES_AHEAD = 32
_LATEST_TIME = 1e10
_STEPS_BETWEEN_CHECKS = 10_000


class FoundConversation(NamedTuple):
    """`path` is its transcript, or its database."""

    agent: str
    id: str
    cwd: str
    title: str
    updated_at: float
    path: str

    @property
    def key(self) -> str:
        """As in `SessionRecord.conversation_key`."""
        return f"{self.agent} {self.id}"


class Listing(NamedTuple):
    """The newest conversation comes first. Each problem names a file."""

    conversations: list[FoundConversation]
    problems: list[str]


def list_conversations(
    agents: Mapping[str, LaunchRules],
    env: Mapping[str, str],
    cwd: str,
    folders: Iterable[str] = (),
    check_cancelled: Callable[[], None] = lambda: None,
) -> Listing:
    """An agent that keeps its conversations in each project is looked for in `folders`, and where other agents ran."""
    found: dict[tuple[str, str], FoundConversation] = {}
    problems: list[str] = []
    stores = [(name, rules, rules.stored) for name, rules in agents.items() if rules.stored and rules.resume]
    for name, rules, stored in sorted(stores, key=lambda store: store[2].in_project):
        store = _Store(name, rules, stored, AgentFolder(rules, env, cwd), problems, check_cancelled)
        for one in store.conversations({*folders, *(each.cwd for each in found.values())}):
            # A conversation may go on in a second file. The first has its first prompt.
            older, newer = sorted((found.get((name, one.id), one), one), key=lambda each: each.updated_at)
            found[name, one.id] = one if older is newer else newer._replace(title=older.title or newer.title)
    if (more := len(problems) - limits.NAMED_DAMAGED_CONVERSATIONS) > 0:
        problems[-more:] = [f"{more} more files of conversations are damaged or cannot be read"]
    return Listing(sorted(found.values(), key=lambda one: (-one.updated_at, one.id)), problems)


class _Store:
    """The conversations of one agent."""

    def __init__(
        self,
        agent: str,
        rules: LaunchRules,
        stored: StoredRules,
        folder: AgentFolder,
        problems: list[str],
        check_cancelled: Callable[[], None],
    ) -> None:
        self._agent = agent
        self._rules = rules
        self._stored = stored
        self._folder = folder
        self._problems = problems
        self._check_cancelled = check_cancelled
        self._profile = profile_of(agent, rules)
        self._indexes: dict[int, dict[str, object]] = {}

    def conversations(self, projects: set[str]) -> Iterator[FoundConversation]:
        count, files = 0, list(itertools.islice(self._files(projects), limits.STORED_CONVERSATIONS + 1))
        if len(files) > limits.STORED_CONVERSATIONS:
            self._note_limit()
        for at, (project, found) in enumerate(files[: limits.STORED_CONVERSATIONS]):
            if at % _FILES_AHEAD == 0:
                self._check_cancelled()
                # To close a database's file would drop the locks of this process's connections to it.
                for _, coming in files[at + _FILES_AHEAD : at + 2 * _FILES_AHEAD] if not self._stored.query else ():
                    read_ahead(coming.path)
            with self._naming_faults(found.path):
                if found.error:
                    raise Unreadable(found.error)
                for one in self._rows(found.path, project) if self._stored.query else self._in_file(found, project):
                    if (count := count + 1) > limits.STORED_CONVERSATIONS:
                        self._note_limit()
                        return
                    yield one

    def _note_limit(self) -> None:
        most = limits.STORED_CONVERSATIONS
        self._problems.insert(0, f"{self._agent} has over {most:,} conversations, and only that many are listed")

    def _files(self, projects: set[str]) -> Iterator[tuple[str | None, FoundPath]]:
        stored = self._stored
        pattern = stored.each or (self._rules.files and self._rules.files.transcript) or ""
        chosen = self._folder.env.get(stored.variable or "")
        if os.path.isabs(chosen or "") and stored.in_project:
            projects = {self._folder.cwd}  # all projects then share one file
        for project in sorted(projects | self._indexed_projects()) if stored.in_project else [None]:
            if chosen:
                path = os.path.join(project or self._folder.path(""), chosen)
                yield from [(project, FoundPath(path, {}))] * os.path.lexists(path)
            else:
                found = places.find(project, pattern) if project else self._folder.find(pattern)
                yield from ((project, each) for each in found if not (project and each.error))

    def _indexed_projects(self) -> set[str]:
        if not ((wanted := self._stored.projects) and os.path.lexists(path := self._folder.path(wanted.index or ""))):
            return set()
        with self._naming_faults(path), StoredFile(path) as file:
            return {value for _, value in _entries(file, wanted) if isinstance(value, str) and os.path.isabs(value)}
        return set()

    @contextlib.contextmanager
    def _naming_faults(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever one file holds, the others are listed
            if os.path.lexists(path):  # the agent may have deleted it meanwhile
                reason = (error.strerror or "").lower() if isinstance(error, OSError) else ""
                self._problems.append(one_line(f"cannot read {path}, a file of {self._agent}: {reason or error}"))

    def _in_file(self, found: FoundPath, project: str | None) -> Iterator[FoundConversation]:
        stored = self._stored
        with StoredFile(found.path) as file:
            if not file.size:
                return
            if file.start.startswith(_COMPRESSED):
                raise Unreadable("it is compressed")
            if b"\0" in file.start[:1024]:
                raise Unreadable("it is not text")
            if any(self._value(file, each, "", StoredFile.first_at_start) for each in stored.left_out):
                return
            id = self._text(file, stored.id, "", StoredFile.first) if stored.id else found.names.get("id", "")
            if project and not id:
                id = f"{self._agent}-{digest_of(project)[:12]}"
            title = self._text(file, stored.title, id, StoredFile.last)
            spoken = self._rules.resume and self._rules.resume.if_transcript_has
            if not (title and spoken and spoken.search(file.start.decode(errors="replace"))):
                if (prompt := self._first_prompt(file, id)) is None:
                    return _check_is_only_empty(file)
                title = title or prompt
            cwd = project or self._text(file, stored.cwd, id, StoredFile.first)
            yield self._checked(FoundConversation(self._agent, id, cwd, title, file.changed, file.path))
            if file.is_cut_short:
                self._problems.append(one_line(f"{file.path}, a file of {self._agent}, is cut short"))

    def _first_prompt(self, file: StoredFile, id: str) -> str | None:
        if self._stored.prompt:
            return self._text(file, self._stored.prompt, id, StoredFile.first) or None
        if not self._profile.keeps_transcript:
            return "" if has_begun(self._rules, file.path) else None
        return self._profile.first_prompt(self._agent, file)

    def _text(
        self,
        file: StoredFile,
        places: Iterable[StoredValue],
        id: str,
        read: Callable[[StoredFile, StoredValue], object],
    ) -> str:
        values = (self._value(file, each, id, StoredFile.last if each.last else read) for each in places)
        return next((value for value in values if isinstance(value, str) and value.strip()), "")

    def _value(
        self, file: StoredFile, wanted: StoredValue, id: str, read: Callable[[StoredFile, StoredValue], object]
    ) -> object:
        if wanted.index:
            return self._index(wanted).get(id)
        if wanted.file is None:
            return read(file, wanted)
        folder, name = os.path.split(file.path)
        path = os.path.normpath(os.path.join(folder, wanted.file.replace("{name}", name.partition(".")[0])))
        known = len(self._problems)
        with self._naming_faults(path), StoredFile(path) as other:
            return read(other, wanted)
        if self._problems[known:] == self._problems[known - 1 : known]:  # several values may be in that file
            del self._problems[known:]
        return None

    def _index(self, wanted: StoredValue) -> dict[str, object]:
        if id(wanted) not in self._indexes:
            index = self._indexes.setdefault(id(wanted), {})
            with self._naming_faults(path := self._folder.path(wanted.index or "")), StoredFile(path) as file:
                index.update((str(field(entry, wanted.id_field)), value) for entry, value in _entries(file, wanted))
        return self._indexes[id(wanted)]

    def _rows(self, path: str, project: str | None) -> Iterator[FoundConversation]:
        if not status_of_file(path).st_size:
            return
        deadline = time.monotonic() + limits.CONVERSATION_QUERY_SECONDS
        with databases.reading(path, timeout=2) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
            rows = database.execute(self._stored.query or "")
            if len(rows.description or ()) != 4:
                raise Unreadable("its `launch.stored.query` must give an id, a folder, a title and a time")
            for id, cwd, title, at in rows:
                with self._naming_faults(path):
                    at = at if isinstance(at, int | float) else 0
                    yield self._checked(
                        FoundConversation(self._agent, str(id or ""), str(cwd or project), str(title or ""), at, path)
                    )

    def _checked(self, found: FoundConversation) -> FoundConversation:
        if not SESSION_ID.fullmatch(found.id):
            raise Unreadable(f"{found.id[:80]!r} cannot be the id of a conversation")
        if not os.path.isabs(found.cwd) or "\0" in found.cwd or len(found.cwd) > limits.PATH_CHARACTERS:
            raise Unreadable(f"it names no folder for the conversation {found.id}")
        words = one_line(found.title[: 16 * limits.TITLE_CHARACTERS]).split()
        title, at = one_line(" ".join(words), limits.TITLE_CHARACTERS), min(max(found.updated_at, 0), _LATEST_TIME)
        return found._replace(cwd=os.path.normpath(found.cwd), title=title, updated_at=round(float(at), 3))


def _entries(index: StoredFile, wanted: StoredValue) -> Iterator[tuple[object, object]]:
    """Each entry of an index that has the value, and that value."""
    path, _, last = (wanted.field or "").rpartition(".*.")
    for each in index.objects():
        entries = field(each, path) if path else [each]
        for entry in entries if isinstance(entries, list) else ():
            if (value := value_in(entry, StoredValue(field=last, where=wanted.where, regex=wanted.regex))) is not None:
                yield entry, value


def _check_is_only_empty(file: StoredFile) -> None:
    """For a file in which no prompt was found."""
    if file.size > limits.CONVERSATION_START_BYTES:
        raise Unreadable(f"it has no prompt in its first {limits.CONVERSATION_START_BYTES // limits.MIB} MiB")
    if file.is_cut_short:
        raise Unreadable("it is cut short before its first prompt")
    if file.path.endswith((".json", ".jsonl")) and not all(each is not None for each in file.objects()):
        raise Unreadable("it is damaged")
