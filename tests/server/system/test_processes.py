import contextlib
import os
import sys
import time

import psutil
import ptyprocess
import pytest

from ccmux_server.system import processes
from ccmux_server.system.calls import terminal_device
from ccmux_server.system.processes import ForegroundWatch, descends_from, on_terminals


def eventually(look):
    deadline = time.monotonic() + 20
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


class Shell:
    def __init__(self, folder):
        env = {"PATH": os.defpath, "HOME": str(folder)}
        self.pty = ptyprocess.PtyProcess.spawn(["bash", "--norc", "--noprofile"], cwd=folder, env=env)
        self.watch = ForegroundWatch(self.pty.pid, self.pty.fd)

    def type(self, line):
        os.write(self.pty.fd, line.encode() + b"\n")

    def shows(self, *commands):
        eventually(lambda: [" ".join(each.argv) for each in self.watch.read()[0].processes] == list(commands))


@pytest.fixture(params=["proc", "psutil"])
def shell(request, tmp_path, monkeypatch):
    if request.param == "psutil":
        monkeypatch.setattr(processes, "_PROC_LISTS_CHILDREN", False)
    shell = Shell(tmp_path)
    yield shell
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(shell.pty.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
    shell.pty.close(force=True)


def test_the_foreground_is_the_running_job_with_its_folder(shell, tmp_path):
    (tmp_path / "sub").mkdir()
    shell.type("sleep 90 & cd sub; sleep 91 | cat")
    shell.shows("sleep 91", "cat")
    foreground, folder = shell.watch.read()
    assert (folder, shell.watch.read()[0]) == (str(tmp_path / "sub"), foreground)
    first = foreground.processes[0]
    assert (first.name, first.parent) == ("sleep", shell.pty.pid)
    assert os.path.isabs(first.executable)


def test_a_pipeline_whose_first_command_has_ended_is_still_seen(shell):
    shell.type("true | sleep 92")
    shell.shows("sleep 92")


def test_descendants_follow_their_parents(shell):
    shell.type("sh -c 'sleep 93; :'")
    shell.shows("sh -c sleep 93; :", "sleep 93")
    parent, child = shell.watch.read()[0].processes
    assert descends_from(child.pid, shell.pty.pid) and not descends_from(parent.pid, child.pid)


def test_a_huge_command_line_is_cut(shell):
    shell.type(f"{sys.executable} -c 'input()' $(seq 5000)")
    argv = eventually(lambda: next((p.argv for p in shell.watch.read()[0].processes if "input()" in p.argv), None))
    assert len(argv) == processes.MAX_ARGUMENTS


def test_an_ended_program_has_no_foreground(shell):
    shell.type("exit")
    shell.shows()
    assert shell.watch.read()[1] is None


def test_jobs_are_on_the_terminal_but_a_daemon_is_not(shell, tmp_path):
    (tmp_path / "daemon.py").write_text("import os; os.setsid(); os.execlp('sleep', 'sleep', '95')")
    shell.type(f"sleep 94 & sh -c '{sys.executable} daemon.py; :'")
    root = psutil.Process(shell.pty.pid)
    eventually(lambda: {"sleep 94", "sleep 95"} <= {" ".join(p.cmdline()) for p in root.children(recursive=True)})
    found = on_terminals({shell.pty.pid}, {terminal_device(shell.pty.fd)})
    assert sorted(process.name() for process in found) == ["bash", "sh", "sleep"]
    assert ["sleep", "94"] in [process.cmdline() for process in found]
