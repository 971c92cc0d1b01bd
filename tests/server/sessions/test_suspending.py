"""Ctrl-Z never leaves a program suspended with no shell to continue it."""

import pytest

SUSPENDS = r"""
import os, signal, sys, termios, tty
usual = termios.tcgetattr(0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
tty.setraw(0)
print("ready", end="\r\n", flush=True)
os.read(0, 100)
if sys.argv[2] == "tidy":
    termios.tcsetattr(0, termios.TCSANOW, usual)
os.kill(os.getpid(), getattr(signal, sys.argv[1]))
signal.sigwait([signal.SIGCONT])
print("continued", flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "key"),
    [
        ('exec python -IS -c "$0" SIGTSTP tidy', "\x1a"),
        ('python -IS -c "$0" SIGSTOP raw; true', "\x1b[122;5u"),
    ],
)
def test_a_program_with_no_shell_goes_on_after_ctrl_z(mux, script, key):
    name = mux.new("sh", "-c", script, SUSPENDS)
    mux.expect(name, "ready")
    mux.client.keys(name, key, literal=True)
    mux.expect(name, "continued")


def test_a_shells_job_stays_stopped_until_fg(mux):
    name = mux.new("bash", "--norc", env={"PROGRAM": SUSPENDS})
    mux.client.keys(name, 'python -IS -c "$PROGRAM" SIGTSTP tidy', "Enter")
    mux.expect(name, "^ready")
    mux.client.keys(name, "C-z")
    mux.expect(name, "Stopped")
    mux.client.keys(name, "sleep 0.3; echo checked $(jobs -s | wc -l)", "Enter")
    mux.expect(name, "^checked 1")
