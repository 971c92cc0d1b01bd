"""How each real agent is installed, pointed at a scripted API and used: the files in `tests/agents/`.

This module needs only the standard library, so that agents can be installed before the project is.
"""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

SETUPS = Path(__file__).parent.parent / "agents"


@dataclass(frozen=True)
class Setup:
    """In `arguments`, `env` and `files`, $api, $key, $model, $home and $project stand for their values.

    A table `[before."1.2.0"]` in the file holds what differs in every version below 1.2.0, and `[since."1.2.0"]` what
    differs from that version on. Tables are merged key by key, as in `tools.shell.asks = 'Allow'`, but a tool's
    `arguments` are replaced whole. In a table, `false` removes the entry, as in `tools.question = false`.
    """

    name: str
    """The file's name, which is also that of the agent's pattern file."""
    version: str
    install: dict
    """`npm`, `pypi` or `conda` names the package. `node` is a version to put beside it; `python` those it runs on.

    `env` has variables for an npm package's install scripts, in which $folder stands for the agent's folder.
    """
    api: str
    """`anthropic`, `openai` or `gemini`."""
    ready: str
    """A regex for the screen on which it takes its first prompt."""
    tools: dict
    """`shell` ($command), and if it has them `write` ($path, $content) and `question` ($question, $first, $second).

    Each has the tool's `name` and `arguments`, or a text to `say` where the agent has no tools. `asks` is a regex for
    its dialog, if it has one. Its own `approve` and `deny` keys replace the agent's.
    """
    program: str = ""
    """The command, if it is not `name`."""
    arguments: list = field(default_factory=list)
    model: str = "scripted-model"
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    """Texts, by their path in the home folder."""
    needs: list = field(default_factory=list)
    """System programs for its PATH, beyond the usual ones."""
    side_requests: str = ""
    """A regex for the JSON of requests that have tools but are no part of the conversation."""
    first_dialogs: list = field(default_factory=list)
    """What it asks before it is ready: each a regex that it `asks`, and the keys that `approve`."""
    keys: dict = field(default_factory=dict)
    """Lists of what to type to `approve`, `deny`, `interrupt` and `quit`, and to open a `menu` that Escape closes."""
    ends_turn: list = field(default_factory=list)
    """Those of `approve` and `deny` after which it does not go back to the model."""
    retries: bool = True
    """Whether it tries again by itself after HTTP 500."""
    cannot_play: list = field(default_factory=list)
    """The parts of the recorder's scenario that it cannot go through, such as `error` if an error ends it."""
    busy: str = ""
    """A regex for its screen at work, if that screen can stand still. The end of a turn is labelled when it is gone."""
    error: str = "scripted\\s+failure"
    """A regex for what it shows after HTTP 400."""
    session_id: str = ""
    """A glob in the home folder, a space, and a regex whose group is the id in the newest such file's path or text."""
    remembers: bool = True
    """Whether `ccmux resume` brings back its conversation."""
    writes_calls_first: bool = True
    """Whether its transcript has a tool call while a dialog still asks about that call."""
    keeps_id: bool = True
    """Whether its conversation has the same id after `ccmux resume`."""
    in_ci: bool = False
    """Whether CI installs it and runs its live tests. Those that it runs should take two minutes together."""

    @property
    def command(self):
        return self.program or self.name

    def folder(self, agents):
        """Where it is installed. Its program is in `bin` there."""
        return Path(agents).absolute() / self.name


def stamp_of(name, agents):
    """The file whose first word is the version that is installed in the folder `agents`."""
    return Path(agents).absolute() / f"{name}.installed"


def numbers_of(version):
    return tuple(map(int, re.findall(r"\d+", version)))


def agent_names():
    return sorted(path.stem for path in SETUPS.glob("*.toml"))


def setup_of(name, version=None):
    """The setup for that version: by default for the one in CCMUX_TEST_AGENTS, or else for the file's own."""
    if name not in agent_names():
        raise SystemExit(f"there is no tests/agents/{name}.toml; the agents are {', '.join(agent_names())}")
    try:
        return Setup(name, **_for_version(tomllib.loads((SETUPS / f"{name}.toml").read_text()), name, version))
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise SystemExit(f"tests/agents/{name}.toml: {error}") from None


def _installed_version(name):
    agents = os.environ.get("CCMUX_TEST_AGENTS")
    return agents and (stamp := stamp_of(name, agents)).exists() and stamp.read_text().partition(" ")[0]


def _for_version(keys, name, version):
    wanted = numbers_of(version or _installed_version(name) or keys.get("version", ""))
    before, since = keys.pop("before", {}), keys.pop("since", {})
    # The table that is nearest to the wanted version comes last, and so decides.
    tables = [before[limit] for limit in sorted(before, key=numbers_of, reverse=True) if wanted < numbers_of(limit)]
    tables += [since[limit] for limit in sorted(since, key=numbers_of) if wanted >= numbers_of(limit)]
    for table in tables:
        keys |= {key: _merged(keys.get(key), value) for key, value in table.items()}
    return keys


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {key: value if key == "arguments" else _merged(old.get(key), value) for key, value in new.items()}
    return {key: value for key, value in (old | changed).items() if new.get(key) is not False}


def filled(value, **names):
    """`value` with each $name replaced, in every text that it holds."""
    if isinstance(value, dict):
        return {key: filled(each, **names) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, **names) for each in value]
    return Template(value).safe_substitute(names) if isinstance(value, str) else value
