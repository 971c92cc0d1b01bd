"""Throwaway homes for the real agents, each with an environment built from nothing.

env, project = claude_home(tmp_path / "home", api.url)   # `claude` is on env["PATH"], and no other agent is
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.mock_api import MockApi
from tests.support.mock_gemini import MockGemini
from tests.support.mock_openai import MockOpenAi
from tests.support.script import say, tool
from tests.support.setups import agent_names, filled, setup_of

KEY = "dummy-key-for-the-loopback-mock"
CODEX_MODEL = "scripted-model"
APIS = {"anthropic": MockApi, "gemini": MockGemini, "openai": MockOpenAi}
TOOLS = ("sh", "bash", "env", "git", "cat", "echo", "ls", "sleep", "touch", "mkdir", "rm", "uname", "head", "grep")
# Read at import, since a fixture may replace it. The system's folders come first, ahead of any version manager's shims.
_TESTERS_PATH = os.pathsep.join((os.defpath, os.environ.get("PATH", "")))


class Home(NamedTuple):
    env: dict[str, str]
    project: Path


def agent_program(name):
    """The agent in CCMUX_TEST_AGENTS. Without it the test is skipped, but fails in CI if CI should have it."""
    folder, setup = os.environ.get("CCMUX_TEST_AGENTS"), setup_of(name)
    if folder and (program := setup.folder(folder) / "bin" / setup.command).exists():
        return program
    reason = f"needs the real {name}: run `scripts/install-agents DIR {name}` and set CCMUX_TEST_AGENTS=DIR"
    if setup.in_ci and os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def link_tools(folder, *names):
    """Links system tools into `folder`, which can then be a whole PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        assert name not in agent_names(), "agents come only from CCMUX_TEST_AGENTS"
        found = shutil.which(name, path=_TESTERS_PATH)
        assert found, f"the tests need {name}"
        if not (folder / name).exists():
            (folder / name).symlink_to(found)


def scripted_api(setup):
    """The API that the agent speaks, with an empty script."""
    api = APIS[setup.api]()
    has_tools = "name" in setup.tools["shell"]
    api.is_side_request = lambda body: (
        (has_tools and not body.get("tools")) or re.search(setup.side_requests or "(?!)", json.dumps(body))
    )
    return api


def use_of(setup, kind, **values):
    """The step with which the model uses the agent's `shell`, `write` or `question` tool."""
    use = filled(setup.tools[kind], **values)
    return say(use["say"]) if "say" in use else tool(use["name"], **use["arguments"])


def command_of(setup, home, api_url):
    return [setup.command, *filled(setup.arguments, **_values(setup, Path(home), api_url))]


def _values(setup, home, api_url):
    return {"api": api_url, "key": KEY, "model": setup.model, "home": home, "project": home / "demo"}


def agent_home(name, home, api_url):
    """The project has `calc.py`, and `slow.sh`, which runs until the test makes a file named `go` there."""
    setup, program, home = setup_of(name), agent_program(name), Path(home)
    project, path = home / "demo", home / "bin"
    own_node = [program.with_name("node")] if "node" in setup.install else []
    link_tools(path, *TOOLS, *setup.needs, *(["node"] if "npm" in setup.install and not own_node else []))
    for each in (program, *own_node):
        if not (path / each.name).exists():
            (path / each.name).symlink_to(each)
    for folder in (project, home / "tmp"):
        folder.mkdir(exist_ok=True)
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "slow.sh").write_text("echo building\nuntil [ -e go ]; do sleep 0.05; done\necho built > out.txt\n")
    env = {
        "HOME": str(home),
        "PATH": str(path),
        "TMPDIR": str(home / "tmp"),
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "SHELL": str(path / "bash"),
        "USER": "dev",
        # Whatever an agent would fetch from the internet goes to the scripted API instead, which refuses it.
        **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), api_url),
        "NO_PROXY": "127.0.0.1,localhost",
    }
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=project, env=env, check=True)
    values = _values(setup, home, api_url)
    for file, text in filled(setup.files, **values).items():
        (home / file).parent.mkdir(parents=True, exist_ok=True)
        (home / file).write_text(text)
    return Home(env | filled(setup.env, **values), project)


def claude_home(home, api_url, *, trusted=True, settings=None):
    env, project = agent_home("claude", home, api_url)
    if trusted:
        config = Path(home, ".claude.json")
        trust = {"projects": {str(project): {"hasTrustDialogAccepted": True}}}
        config.write_text(json.dumps(json.loads(config.read_text()) | trust))
    if settings:
        Path(home, ".claude/settings.json").write_text(json.dumps(settings))
    return Home(env, project)


def codex_home(home, api_url, *, trusted=True):
    """Start it as `codex --no-daemon`: its daemon would outlive the test."""
    env, project = agent_home("codex", home, api_url)
    if trusted:
        with Path(home, ".codex/config.toml").open("a") as config:
            config.write(f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n')
    return Home(env, project)


def aider_home(home, api_url):
    return agent_home("aider", home, api_url)


@contextlib.contextmanager
def started(name, mux, folder, patience):
    """Runs the real agent as the session `a` until it is idle. Yields its scripted API and its home."""
    setup = setup_of(name)
    with scripted_api(setup) as api:
        home = agent_home(name, folder, api.url)
        mux.new(*command_of(setup, folder, api.url), env=home.env, cwd=home.project, name="a")
        try:
            for _ in setup.first_dialogs:
                mux.client.wait("a", "awaiting_confirmation", timeout=patience)
                mux.client.approve("a")
            mux.client.wait("a", "idle", timeout=patience)
            yield api, home
        finally:
            print(mux.run("read", "a", code=None).stdout, mux.run("explain", "a", code=None).stdout)
