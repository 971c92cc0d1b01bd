"""Throwaway homes for the real agents, each with an environment built from nothing.

env, project = claude_home(tmp_path / "home", api.url)   # `claude` is on env["PATH"], and no other agent is
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

KEY = "dummy-key-for-the-loopback-mock"
CODEX_MODEL = "scripted-model"
PROGRAMS = {"claude": "node_modules/.bin/claude", "codex": "node_modules/.bin/codex", "aider": "aider/bin/aider"}
TOOLS = ("sh", "bash", "env", "git", "cat", "echo", "ls", "sleep", "touch", "mkdir", "rm", "uname", "head", "grep")
# Read at import, since a fixture may replace it. The system's folders come first, ahead of any version manager's shims.
_TESTERS_PATH = os.pathsep.join((os.defpath, os.environ.get("PATH", "")))


class Home(NamedTuple):
    env: dict[str, str]
    project: Path


def agent_program(name):
    """The agent in CCMUX_TEST_AGENTS. Without it the test is skipped, but in CI it fails."""
    folder = os.environ.get("CCMUX_TEST_AGENTS")
    if folder and (program := Path(folder, PROGRAMS[name]).absolute()).exists():
        return program
    reason = f"needs the real {name}: run `scripts/install-agents DIR` and set CCMUX_TEST_AGENTS=DIR"
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def link_tools(folder, *names):
    """Links system tools into `folder`, which can then be a whole PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        assert name not in (*PROGRAMS, "gemini", "opencode"), "agents come only from CCMUX_TEST_AGENTS"
        found = shutil.which(name, path=_TESTERS_PATH)
        assert found, f"the tests need {name}"
        if not (folder / name).exists():
            (folder / name).symlink_to(found)


def _home(home, api_url, agent, *tools):
    program, home = agent_program(agent), Path(home)
    project, path = home / "demo", home / "bin"
    link_tools(path, *TOOLS, *tools)
    if not (path / agent).exists():
        (path / agent).symlink_to(program)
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
    return Home(env, project)


def claude_home(home, api_url, *, trusted=True, settings=None):
    """The project has `calc.py`, and `slow.sh`, which runs until the test makes a file named `go` there."""
    env, project = _home(home, api_url, "claude")
    config = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "hasSeenAutoDefaultNudge": True,
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {str(project): {"hasTrustDialogAccepted": True}} if trusted else {},
    }
    Path(home, ".claude.json").write_text(json.dumps(config))
    Path(home, ".claude").mkdir(exist_ok=True)
    Path(home, ".claude/settings.json").write_text(json.dumps(settings or {"permissions": {"defaultMode": "default"}}))
    env |= {
        "ANTHROPIC_BASE_URL": api_url,
        "ANTHROPIC_API_KEY": KEY,
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return Home(env, project)


def codex_home(home, api_url, *, trusted=True):
    """Start it as `codex --no-daemon`: its daemon would outlive the test."""
    env, project = _home(home, api_url, "codex", "node")
    config = f"""
        model = "{CODEX_MODEL}"
        model_provider = "scripted"
        approval_policy = "on-request"
        sandbox_mode = "read-only"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        features.apps = false

        [model_providers.scripted]
        name = "Scripted"
        base_url = "{api_url}/v1"
        env_key = "SCRIPTED_API_KEY"
        wire_api = "responses"
        request_max_retries = 0
        stream_max_retries = 0
    """
    if trusted:
        config += f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n'
    Path(home, ".codex").mkdir(exist_ok=True)
    Path(home, ".codex/config.toml").write_text(config)
    return Home(env | {"SCRIPTED_API_KEY": KEY}, project)


def aider_home(home, api_url):
    env, project = _home(home, api_url, "aider")
    model = "openai/scripted-model"
    # Aider downloads a list of models unless it is told about its own.
    metadata = {"max_input_tokens": 100_000, "max_output_tokens": 4096, "litellm_provider": "openai", "mode": "chat"}
    Path(home, ".aider.model.metadata.json").write_text(json.dumps({model: metadata}))
    config = {
        "model": model,
        "edit-format": "diff",
        "map-tokens": 0,
        "analytics-disable": True,
        **dict.fromkeys(("check-update", "show-release-notes", "show-model-warnings", "gitignore"), False),
        **dict.fromkeys(("auto-commits", "auto-lint", "detect-urls"), False),
    }
    Path(home, ".aider.conf.yml").write_text(json.dumps(config))
    env |= {"OPENAI_API_BASE": f"{api_url}/v1", "OPENAI_API_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return Home(env, project)
