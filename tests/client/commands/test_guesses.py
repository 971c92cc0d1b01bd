"""Commands do what a person would guess."""

import signal

import pytest
from click import UsageError
from click.testing import CliRunner

from ccmux_client.cli import ccmux_command
from tests.support.tty import PATIENCE


def run(*words):
    return CliRunner().invoke(ccmux_command, words, prog_name="ccmux", standalone_mode=False)


@pytest.mark.parametrize(
    ("guess", "meant"),
    [
        ("help", "--help"),
        ("help send", "send --help"),
        ("help worktree remove", "worktree remove --help"),
        ("server help", "server --help"),
        ("list --help", "ls --help"),
    ],
)
def test_a_usual_guess_does_what_was_meant(guess, meant):
    assert run(*guess.split()).output == run(*meant.split()).output != ""


@pytest.mark.parametrize(
    ("guess", "nearest"),
    [
        ("aprove", "approve"),
        ("rm", "kill"),
        ("stauts", "status"),
        ("send-keys", "keys"),
        ("restart", "server restart"),
        ("worktree rm", "worktree remove"),
        ("task cancle", "task cancel"),
    ],
)
def test_a_wrong_command_names_the_nearest(guess, nearest):
    error = run(*guess.split(), "a").exception
    assert isinstance(error, UsageError) and f"`ccmux {nearest}`" in error.message


def test_wait_and_kill_take_several_names_and_wait_passes_an_exit_status_on(mux):
    mux.shell("printf '$ '; read line; exit 7", name="a")
    mux.shell("printf '$ '; read line", name="b")
    assert run("wait", "a", "b", "--for", "done,tool use").output == "a idle\nb idle\n"
    assert run("wait", "a", "b", "--for", "waiting,failed,working", "--timeout", "0").exception.exit_code == 124
    assert "nobody" in mux.refusal("wait", "a", "nobody", "--for", "exited")
    for name in "ab":
        mux.client.keys(name, "Enter")
    assert mux.run("wait", "b", "a", "--for", "exited", "--exit-status", code=7).stdout == "b exited\na exited\n"
    assert run("wait", "a", "--for", "exited").return_value == 0
    assert run("wait", "a", "--for", "lost").exception.exit_code == 5

    mux.shell("kill -TERM $$", name="c")
    ended = run("wait", "c", "--for", "lost", "--exit-status", "--timeout", str(PATIENCE))
    assert ended.return_value == 128 + signal.SIGTERM

    mux.shell("while :; do echo x; sleep 0.05; done", name="d")
    assert run("wait", "d", "--for", "working", "--timeout", str(PATIENCE)).output == "active\n"

    killed = run("kill", "a", "nobody", "b", "a")
    assert (killed.return_value, killed.stdout, "nobody" in killed.stderr) == (1, "removed a\nremoved b\n", True)
    assert [info.name for info in mux.client.ls()] == ["c", "d"]


@pytest.mark.parametrize("words", [(), ("task",), ("worktree",), ("rules",)])
def test_the_help_cuts_no_summary_short(mux, words):
    assert [line for line in mux.run(*words, "--help").stdout.splitlines()[1:] if line.endswith("...")] == []
