"""The user's `config.yaml`."""

import os
import re
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr, replace

from ccmux.base.limits import MAX_TASK_DOLLARS
from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError

ForgeKind = Literal["github", "gitlab", "gitea"]
PUBLIC_FORGES: dict[str, ForgeKind] = {
    "github.com": "github",
    "www.github.com": "github",
    "ssh.github.com": "github",
    "gitlab.com": "gitlab",
    "altssh.gitlab.com": "gitlab",
    "gitea.com": "gitea",
    "codeberg.org": "gitea",
}
Trigger = Literal["needs_input", "finished", "failed"]
Dollars = Annotated[float, Meta(ge=0)]


class Host(Struct, frozen=True, kw_only=True):
    """Another machine. `address` is what ssh is given, and `ccmux` the command there."""

    shorthand: ClassVar[str] = "name"
    value_field: ClassVar[str] = "address"

    name: str
    address: str = ""
    ccmux: str = "ccmux"

    def __post_init__(self) -> None:
        force_setattr(self, "address", self.address or self.name)
        for word in (self.name, self.address, self.ccmux):
            if not word or word.startswith("-") or not word.isprintable():
                raise ValueError(f"{word!r} is empty, starts with - or holds a control character; write it as for ssh")
        for word in (self.name, self.address):
            if " " in word:
                raise ValueError(f"{word!r} holds a space; remove it, or write several hosts as a list: [one, two]")


class Notify(Struct, frozen=True, kw_only=True):
    """`urls` are Apprise's, and secret. `web_url` is where their links lead, if `ccmux web` runs on another machine."""

    terminal: Literal["auto", "bell", "osc9", "osc777", "off"] = "auto"
    desktop: bool = True
    urls: tuple[str, ...] = ()
    details: bool = False
    web_url: str | None = None

    def __post_init__(self) -> None:
        for number, url in enumerate(self.urls, 1):
            if not re.fullmatch(r"[A-Za-z][\w+]{0,31}://\S*", url):
                raise ValueError(f"entry {number} of urls is not one URL such as ntfys://ntfy.sh/TOPIC; fix it")
        if self.web_url and not re.fullmatch(r"https?://[^\s/?#]+/?", self.web_url):
            raise ValueError("web_url is not an address such as https://desk.example.com; fix it")


class EventCommand(Struct, frozen=True, kw_only=True):
    """A command of the user's: text for the shell, or a program and its arguments."""

    shorthand: ClassVar[str] = "command"

    command: str | tuple[str, ...]
    on: tuple[Trigger, ...] = ("needs_input", "finished", "failed")
    timeout_seconds: Annotated[float, Meta(gt=0, le=86400)] = 10.0

    def __post_init__(self) -> None:
        if not self.command or "\0" in "".join(self.command):
            raise ValueError("the command is empty or holds a NUL; write a command line")


class Price(Struct, frozen=True):
    """US dollars for a million tokens. A cache price that is left out is worked out from `input`."""

    input: Dollars
    output: Dollars
    cache_write: Dollars | None = None
    cache_read: Dollars | None = None


class Mcp(Struct, frozen=True, kw_only=True):
    all_sessions: bool = False
    any_command: bool = False
    answer_confirmations: bool = False


class Tasks(Struct, frozen=True, kw_only=True):
    """`run` and `fallback` are each a command line, or a program and its arguments."""

    run: str | tuple[str, ...] = "claude"
    fallback: str | tuple[str, ...] | None = None
    parallel: Annotated[int, Meta(ge=1, le=100)] = 4
    unattended: bool = False
    max_cost_per_day: Annotated[float, Meta(gt=0, le=MAX_TASK_DOLLARS)] | None = None

    def __post_init__(self) -> None:
        if not self.command:
            raise ValueError("run is empty; name the agent's command")
        _words(self.fallback or ())

    @property
    def command(self) -> tuple[str, ...]:
        return _words(self.run)

    @property
    def fallback_command(self) -> tuple[str, ...]:
        return _words(self.fallback or ())


def _words(command: str | tuple[str, ...]) -> tuple[str, ...]:
    """Raises `ValueError` at an open quotation."""
    import shlex

    return tuple(shlex.split(command)) if isinstance(command, str) else command


class Forges(Struct, frozen=True, kw_only=True):
    """`hosts` says which kind of forge a host is, where ccmux cannot tell."""

    poll_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 30.0
    hosts: dict[str, ForgeKind] = {}


class Config(Struct, frozen=True, kw_only=True):
    prefix: str = "C-\\"
    keys: dict[str, str | tuple[str, ...]] = {}
    sidebar: bool = False
    tab_bar: bool = False
    history: Annotated[int, Meta(ge=0, le=1_000_000)] = 10_000
    snapshots: bool = True
    status_file: str | None = None
    hosts: tuple[Host, ...] = ()
    notify: Notify = Notify()
    on_event: tuple[EventCommand, ...] = ()
    prices: dict[str, Price] = {}
    mcp: Mcp = Mcp()
    tasks: Tasks = Tasks()
    forges: Forges = Forges()

    def __post_init__(self) -> None:
        names = [host.name for host in self.hosts]
        if len(set(names)) < len(names):
            raise ValueError(f"hosts: {max(names, key=names.count)} is listed twice; keep one")


def load_config(paths: Paths) -> Config:
    """The defaults if there is no file. `status_file` comes back as an absolute path."""
    found = [path for path in _spellings(paths) if os.path.lexists(path)]
    if not found:
        return Config()
    if len(found) > 1:
        raise CcmuxError(f"both {found[0]} and {found[1]} exist; keep one")
    # Imported here, so that a short command with no config file does not pay for the YAML parser.
    from ccmux.config import userfiles, values, yaml_tree

    try:
        config = values.convert(yaml_tree.parse_yaml(userfiles.read_text(found[0])), Config)
    except values.BadValue as error:
        raise userfiles.problem(found[0], error) from None
    if not config.status_file:
        return replace(config, status_file=None)
    path = paths.home + config.status_file[1:] if config.status_file.startswith("~/") else config.status_file
    return replace(config, status_file=os.path.join(os.path.dirname(paths.config), path))


def _spellings(paths: Paths) -> tuple[str, str]:
    return paths.config, paths.config.removesuffix(".yaml") + ".yml"


class ConfigFile:
    """The last good version of the file, and the `problem` with the present one."""

    def __init__(self, paths: Paths) -> None:
        self.config = Config()
        self.problem: str | None = None
        self._paths = paths
        self._stamps: object = None
        self.refresh()

    def refresh(self) -> bool:
        """Says whether `config` or `problem` changed."""
        from ccmux.config.userfiles import stamp

        stamps = [stamp(path) for path in _spellings(self._paths)]
        if stamps == self._stamps:
            return False
        self._stamps = stamps
        before = self.config, self.problem
        try:
            self.config, self.problem = load_config(self._paths), None
        except CcmuxError as error:
            self.problem = str(error)
        return (self.config, self.problem) != before
