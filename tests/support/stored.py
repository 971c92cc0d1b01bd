"""Conversations as agents store them, and a fake `claude` that goes on with one."""

import json
import os
import re
import sys
from pathlib import Path

from tests.support import fake_agent
from tests.support.transcripts import TURN_END, append, reply, user

_LAUNCH = r"""
launch:
  program: '(.*/)?(claude|fake_agent\.py)'
  resume: {arguments: [--resume, '{id}']}
  conversation_options: [--resume]
  config_variable: CLAUDE_CONFIG_DIR
  stored: {folder: .claude, each: 'projects/*/{id}.jsonl'}
"""


def claude_path(home, folder, id):
    return Path(home, ".claude/projects", re.sub(r"[^A-Za-z0-9]", "-", str(folder)), f"{id}.jsonl")


def claude_conversation(home, folder, id, *lines, at=None):
    """By default it has one turn, of 100 tokens."""
    path = claude_path(home, folder, id)
    lines = lines or (user("the old prompt"), reply("old", "The old answer."), TURN_END)
    append(path, *({"isSidechain": False, "cwd": str(folder), "sessionId": id} | line for line in lines))
    os.utime(path, at and (at, at))
    return path


def codex_conversation(home, folder, id, prompt="the old prompt", *, at=None, **opening):
    path = Path(home, f".codex/sessions/2026/01/02/rollout-2026-01-02T10-00-00-{id}.jsonl")
    context = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "<environment_context>"}]}
    append(
        path,
        {"type": "session_meta", "payload": {"id": id, "cwd": str(folder), "source": "cli"} | opening},
        {"type": "response_item", "payload": context},
        *[{"type": "event_msg", "payload": {"type": "user_message", "message": prompt}}] * bool(prompt),
    )
    os.utime(path, at and (at, at))
    return path


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def install_fake_claude(mux):
    """`claude --resume fake-NAME` is then the fake agent NAME, which adds to that conversation."""
    rules = Path(mux.paths.config).with_name("rules.d")
    rules.parent.mkdir(exist_ok=True, mode=0o700)
    rules.mkdir(exist_ok=True)
    (rules / "claude.yaml").write_text(fake_agent.RULES.replace("\nname: fake", "\nname: claude") + _LAUNCH)
    mux.script("claude", f'exec "{sys.executable}" -IS "{fake_agent.__file__}" "$@" "log=${{2#fake-}}" transcript')
