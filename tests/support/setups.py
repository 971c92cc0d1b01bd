"""How each real agent is installed, pointed at a scripted API and used: the files in `tests/agents/`.

This module needs only the standard library, so that agents can be installed before the project is.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

SETUPS = Path(__file__).parent.parent / "agents"


@dataclass(frozen=True)
class Setup:
    """In `arguments`, `env` and `files`, $api, $key, $model, $home and $project stand for their values."""

    name: str
    """The file's name, which is also that of the agent's pattern file."""
    version: str
    install: dict
    """`npm`, `pypi` or `conda` names the package. `node` is a version to put beside it; `python` those it runs on."""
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
    busy: str = ""
    """A regex for its screen at work, if that screen can stand still. The end of a turn is labelled when it is gone."""
    error: str = "scripted\\s+failure"
    """A regex for what it shows after HTTP 400."""
    session_id: str = ""
    """A glob in the home folder, a space, and a regex whose group is the id in the newest such file's path or text."""
    remembers: bool = True
    """Whether `ccmux resume` brings back its conversation."""
    in_ci: bool = False
    """Whether CI installs it and runs its live tests. Those that it runs should take two minutes together."""

    @property
    def command(self):
        return self.program or self.name

    def folder(self, agents):
        """Where it is installed. Its program is in `bin` there."""
        return Path(agents).absolute() / self.name


def agent_names():
    return sorted(path.stem for path in SETUPS.glob("*.toml"))


def setup_of(name):
    if name not in agent_names():
        raise SystemExit(f"there is no tests/agents/{name}.toml; the agents are {', '.join(agent_names())}")
    try:
        return Setup(name, **tomllib.loads((SETUPS / f"{name}.toml").read_text()))
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise SystemExit(f"tests/agents/{name}.toml: {error}") from None


def filled(value, **names):
    """`value` with each $name replaced, in every text that it holds."""
    if isinstance(value, dict):
        return {key: filled(each, **names) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, **names) for each in value]
    return Template(value).safe_substitute(names) if isinstance(value, str) else value
