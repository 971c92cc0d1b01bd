"""What holds alike of every agent but Claude Code."""

import threading
from importlib.util import find_spec

import pytest

from ccmux.states import State
from tests.support.replays import replayed
from tests.support.scoring import (
    Score,
    events_of,
    in_reads_of,
    name_of,
    recordings,
    score,
    screen_only,
    short_recordings,
    truth_of,
)
from tests.support.virtual_session import VirtualSession

AGENTS = sorted({path.parent.name for path in recordings()} - {"claude"})
SHORT = short_recordings()
# The recorder's recordings, which have a seed, take longest to replay, and its wide ones most of all.
each_recording = pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path,
            marks=[pytest.mark.slow] * ("seed" in truth_of(path)) + [pytest.mark.long] * (path not in SHORT),
            id=name_of(path),
        )
        for agent in AGENTS
        for path in recordings(agent)
    ],
)
needs_ghostty = pytest.mark.skipif(not find_spec("pyghostty"), reason="the `fast` extra is not installed")
MODULES = "/usr/lib/node_modules"


@each_recording
def test_the_agent_is_recognised_by_its_output_and_its_states_are_right(path):
    replay = replayed(path)
    result = score(replay.truth, replay.events)
    assert result.passes, str(result)
    assert {change.agent for change in replay.changes} - {None} == {replay.truth["agent"]}


@pytest.mark.slow
@each_recording
def test_every_dialog_can_be_answered(path):
    replay = replayed(path)
    waits = [span["note"] for span in replay.truth["intervals"] if span["accept"] == [State.AWAITING_CONFIRMATION]]
    for dialog in (reading.dialog for note, reading in replay.readings if note in waits):
        roles = [option.role for option in dialog.options]
        assert dialog.question and roles and all(dialog.keys), dialog
        assert "no" in roles or dialog.dismiss
        if dialog.kind == "question":
            assert set(roles) == {"other"}
        elif dialog.question != "Always allow":
            assert roles.count("yes") == 1, dialog
    assert bool(replay.dialogs) == bool(waits)


@pytest.mark.long
@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("engine", "alter"),
    [("pyte", iter), pytest.param("ghostty", in_reads_of(199), marks=needs_ghostty), (None, screen_only)],
    ids=["pyte", "ghostty-cut", "screen-only"],
)
def test_the_targets_hold_on_each_engine_and_with_no_title_or_report(agent, engine, alter):
    total = sum((score(truth_of(path), events_of(path, engine, alter)) for path in short_recordings(agent)), Score())
    assert total.passes, str(total)


@pytest.mark.parametrize("agent", [None, *AGENTS])
@pytest.mark.parametrize(("cols", "rows"), [(400, 150), (1000, 90)])
@pytest.mark.parametrize("row", ["{}word word ", "│ {}│ █", "  ┃  {} █"], ids=["log", "frame", "bar"])
def test_a_huge_screen_makes_no_pattern_give_up(agent, row, cols, rows):
    session = VirtualSession(agent=agent, cols=cols, rows=rows)
    line = row.format("word " * (cols // 5 - 3))
    session.show(f"{line}\n" * (rows - 1))
    assert session.detector.errors == 0


def test_a_busy_worker_thread_makes_no_pattern_give_up():
    session, shown = VirtualSession(agent="kilo", cols=400, rows=60), threading.Event()

    def work():
        while not shown.is_set():
            pass

    threading.Thread(target=work).start()
    try:
        session.show(f"│ {'word ' * 77}│ █\n" * 59)
    finally:
        shown.set()
    assert session.detector.errors == 0


@pytest.mark.parametrize(
    ("commands", "agent"),
    [
        ([f"node {MODULES}/@openai/codex/bin/codex.js"], "codex"),
        (["node /usr/bin/npx -y @openai/codex@latest"], "codex"),
        (["/opt/codex-x86_64-unknown-linux-musl resume"], "codex"),
        (["uvx --from aider-chat aider"], "aider"),
        (["uvx aider-chat@0.86.2"], "aider"),
        (["pipx run aider-chat==0.86.2"], "aider"),
        (["/usr/bin/uv tool uvx --from aider-chat aider", "/cache/bin/python /cache/bin/aider"], "aider"),
        (["python -m aider.main"], "aider"),
        ([f"node {MODULES}/@google/gemini-cli/dist/index.js"], "gemini"),
        ([("npm exec @google/gemini-cli",)], "gemini"),
        (["bunx opencode-ai@latest"], "opencode"),
        ([f"{MODULES}/opencode-ai/bin/opencode.exe"], "opencode"),
        ([f"{MODULES}/opencode-ai/bin/.opencode"], "opencode"),
        ([f"node {MODULES}/@qwen-code/qwen-code/cli.js"], "qwen"),
        (["node /usr/bin/npx @github/copilot"], "copilot"),
        ([f"node {MODULES}/@earendil-works/pi-coding-agent/dist/bundle/cli.js"], "pi"),
        ([f"{MODULES}/cline/bin/.cline"], "cline"),
        (["npx cline@latest"], "cline"),
        ([f"{MODULES}/@kilocode/cli/bin/.kilo"], "kilo"),
        (["python pi.py"], None),
        (["kimi-code"], "kimi"),
        ([f"node {MODULES}/@moonshot-ai/kimi-code/dist/main.mjs"], "kimi"),
        (["/venv/lib/python3.12/site-packages/vibe/_bin/vibe-rs", "vibe-app-server"], "vibe"),
        (["/home/dev/mistral-vibe/run-tests"], None),
        (["npm install -g @openai/codex"], None),
        (["uv tool install aider-chat"], None),
        (["/home/dev/aider-chat/run-tests"], None),
        (["python gemini.py"], None),
        (["vim opencode"], None),
    ],
)
def test_an_agent_is_recognised_by_its_process(commands, agent):
    session = VirtualSession()
    session.run(*commands)
    assert session.detector.agent == agent
