import shlex

import pytest

from ccmux.detect.identify.loading import built_in_registry
from ccmux_server.agents.conversation import Conversation
from ccmux_server.agents.resume import resume_command
from tests.support.transcripts import append, user


def resumed(agent, command, **known):
    conversation = Conversation(agent, **{"session_id": "ID", **known})
    return shlex.join(resume_command(built_in_registry(), agent, shlex.split(command), conversation)[0])


@pytest.mark.parametrize(
    ("agent", "command", "expected"),
    [
        ("claude", "claude 'fix it' --model opus", "claude --resume ID --model opus"),
        ("claude", "claude --verbose 'fix it'", "claude --resume ID --verbose"),
        ("claude", "claude -c --fork-session --session-id=X hi", "claude --resume ID"),
        ("claude", "claude -r --add-dir a b -- '-x hi'", "claude --resume ID --add-dir a b"),
        ("claude", "claude --resume OLD hi --settings s.json", "claude --resume ID --settings s.json"),
        (
            "claude",
            "claude --append-system-prompt '- be brief' hi",
            "claude --resume ID --append-system-prompt '- be brief'",
        ),
        ("claude", "claude --future value hi", "claude --resume ID --future value"),
        ("claude", "env A=1 claude hi", "env A=1 claude --resume ID"),
        ("claude", "npx -y @anthropic-ai/claude-code@2 hi", "npx -y @anthropic-ai/claude-code@2 --resume ID"),
        ("claude", "claude -p 'one job'", "claude -p 'one job'"),
        ("codex", "codex -c a=b --search hi -i a.png b.png", "codex resume ID -c a=b --search"),
        ("codex", "codex resume --last -m o9", "codex resume ID -m o9"),
        ("codex", "codex fork OLD hi", "codex resume ID"),
        ("codex", "codex exec hi", "codex exec hi"),
        ("gemini", "gemini -y hi -i there --session-id X -m pro", "gemini --resume ID -y -m pro"),
        ("opencode", "opencode -c --prompt hi -m a/b", "opencode --session ID -m a/b"),
        ("aider", "python -m aider a.py --model x", "python -m aider --restore-chat-history a.py --model x"),
    ],
)
def test_the_conversation_is_continued_with_its_options_and_without_its_prompt(agent, command, expected):
    assert resumed(agent, command) == expected


def test_an_agent_typed_into_a_shell_is_resumed_by_its_own_command_line():
    argv = ("node", "/lib/bin/codex", "-m", "o9", "hi")
    assert resumed("codex", "bash", argv=argv) == "node /lib/bin/codex resume ID -m o9"


@pytest.mark.parametrize(("text", "expected"), [('"$@"', "./work --resume ID"), ("", "claude --resume ID --ide")])
def test_a_wrapper_is_run_again_only_if_it_passes_its_arguments_on(tmp_path, text, expected):
    (tmp_path / "work").write_text(f"#!/bin/sh\nKEY=1 claude --ide {text}\n")
    assert resumed("claude", "./work hi", argv=("claude", "--ide", "hi"), cwd=str(tmp_path)) == expected


def test_a_conversation_in_which_nothing_was_said_starts_afresh(tmp_path):
    command, transcript = "claude --session-id ID --verbose hi", tmp_path / "ID.jsonl"
    assert resumed("claude", command, transcript=str(transcript)) == "claude --verbose"
    append(transcript, {"type": "mode"})
    assert resumed("claude", command, transcript=str(transcript)) == "claude --verbose"
    append(transcript, user("hi"))
    assert resumed("claude", command, transcript=str(transcript)) == "claude --resume ID --verbose"


@pytest.mark.parametrize(("agent", "choice"), [("claude", "--resume OLD"), ("codex", "resume OLD")])
def test_the_users_own_choice_stands_when_no_conversation_was_found(agent, choice):
    assert resumed(agent, f"{agent} {choice} hi", session_id=None) == f"{agent} {choice}"


def test_the_config_folder_is_given_back():
    conversation = Conversation("claude", "ID", config_dir="/work")
    assert resume_command(built_in_registry(), "claude", ["claude"], conversation)[1] == {"CLAUDE_CONFIG_DIR": "/work"}


@pytest.mark.parametrize("agent", [None, "custom-tool"])
def test_any_other_program_is_run_as_it_was(agent):
    assert resume_command(built_in_registry(), agent, ["make", "claude", "-c"], Conversation("claude", "ID")) == (
        ["make", "claude", "-c"],
        {},
    )
