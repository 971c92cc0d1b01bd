"""The `launch` key of a pattern file: how an agent is started and resumed. See `docs/agent-rules.md`."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ccmux.rules.pattern import Pattern
from ccmux.rules.sandbox import SandboxNeeds, UnattendedRules
from ccmux.rules.schema import RulePart

Words = tuple[str, ...]
Version = Annotated[str, Meta(pattern=r"\A[0-9]{1,9}(\.[0-9]{1,9})*\Z")]


class ResumeRules(RulePart, frozen=True, kw_only=True):
    arguments: Words
    if_transcript_has: Pattern | None = None


class MovedFiles(RulePart, frozen=True, kw_only=True):
    """A folder of the user's choice that takes the place of `part`, the beginning of a path in the config folder."""

    part: str
    to: str = ""
    option: str | None = None
    variable: str | None = None
    setting: Pattern | None = None
    settings_files: Words = ()


class ConversationFiles(RulePart, frozen=True, kw_only=True):
    folder: str
    named_in: str
    id: Pattern
    transcript: str | None = None
    folder_option: str | None = None
    moved: tuple[MovedFiles, ...] = ()


class StoredValue(RulePart, frozen=True, kw_only=True):
    """Where one fact about a stored conversation is: in its own file, in a `file` beside that, or in an `index`."""

    field: str | None = None
    where: dict[str, str] = msgspec.field(default_factory=dict)
    regex: Pattern | None = None
    last: bool = False
    file: str | None = None
    index: str | None = None
    id_field: str = "id"


class ProcessRecords(RulePart, frozen=True, kw_only=True):
    named_in: str
    id: Pattern


class StoredRules(RulePart, frozen=True, kw_only=True):
    folder: str | None = None
    each: str | None = None
    variable: str | None = None
    in_project: bool = False
    projects: StoredValue | None = None
    query: str | None = None
    id: tuple[StoredValue, ...] = ()
    cwd: tuple[StoredValue, ...] = (StoredValue(field="cwd"),)
    title: tuple[StoredValue, ...] = ()
    prompt: tuple[StoredValue, ...] = ()
    left_out: tuple[StoredValue, ...] = ()
    open: ProcessRecords | None = None
    shared_server: Pattern | None = None


class HookSetup(RulePart, frozen=True, kw_only=True):
    option: str
    events_since: dict[Version, Words]
    version: Pattern | None = None
    assumed_version: Version = "0"


class LaunchRules(RulePart, frozen=True, kw_only=True):
    program: str = ""
    switches: Words = ()
    lists: Words = ()
    text_options: Words = ()
    positionals: Literal["prompt", "files", "folder"] = "prompt"
    prompt_options: Words = ()
    folder_options: Words = ()
    one_shot_options: Words = ()
    one_shot_subcommands: Words = ()
    conversation_options: Words = ()
    conversation_subcommands: Words = ()
    latest_options: Words = ()
    new_id_options: Words = ()
    read_arguments: Words = ()
    config_variable: str | None = None
    data_variables: Words = ()
    nesting_variables: Words = ()
    resume: ResumeRules | None = None
    files: ConversationFiles | None = None
    stored: StoredRules | None = None
    hooks: HookSetup | None = None
    sandbox: SandboxNeeds = SandboxNeeds()
    unattended: UnattendedRules | None = None

    def __post_init__(self) -> None:
        whole_word(self.program).check()
        if stored := self.stored:
            if not (stored.each or (self.files and self.files.transcript)):
                raise ValueError("`stored` needs `each`, unless there is a `files.transcript`")
            if not (stored.in_project or stored.folder is not None or self.files):
                raise ValueError("`stored` needs `folder` or `in_project`, unless there is a `files.folder`")

    @property
    def all_data_variables(self) -> list[str]:
        """The variables, besides `config_variable`, that say where the agent keeps its conversations."""
        moves = self.files.moved if self.files else ()
        return [*self.data_variables, *(move.variable for move in moves if move.variable)]


def whole_word(regex: str) -> Pattern:
    return Pattern(rf"\A(?:{regex})\Z")
