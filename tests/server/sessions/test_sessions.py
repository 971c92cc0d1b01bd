"""The short commands, through a real server."""

import json
import os
import signal
import stat

import pytest

from ccmux.events import SessionExited, SessionRemoved, SessionRenamed, SessionStarted, StateChanged
from tests.support.mux import is_running, wait_for


def test_a_session_is_started_listed_typed_into_read_and_killed(mux):
    assert mux.run("new", "-d", "cat").stdout == "work\n"
    mux.run("keys", "work", "héllo", "Enter")
    mux.expect("work", "héllo\nhéllo")
    assert mux.run("read", "work").stdout.split() == ["héllo", "héllo"]
    (listed,) = mux.json("ls")
    assert (listed["name"], listed["command"], listed["cwd"]) == ("work", ["cat"], str(mux.folder))
    unknown = ("agent", "session_id", "model", "usage", "turn_tokens", "exit_code", "signal")
    assert [listed[key] for key in unknown] == [None] * len(unknown)
    assert "work" in mux.run("ls").stdout
    assert mux.run("kill", listed["uid"]).stdout == "removed work\n"
    assert not is_running(listed["pid"])
    assert mux.json("ls") == []


def test_names_come_from_the_folder_and_are_numbered(mux):
    assert [mux.new("cat") for _ in range(3)] == ["work", "work-2", "work-3"]


def test_words_after_the_command_are_the_commands(mux):
    mux.run("new", "-d", "-n", "a", "printf", "%s|", "-n", "--help", "two words")
    mux.wait("a", "exited")
    assert mux.client.read("a").strip() == "-n|--help|two words|"


def test_an_exited_session_keeps_its_code_and_screen_and_gives_up_its_name(mux):
    watcher = mux.watch()
    mux.shell("seq 5000; echo last words; exit 7", name="job")
    changed = watcher.next(StateChanged, state="exited")
    exited = watcher.next(SessionExited)
    assert (exited.exit_code, exited.signal, exited.lost, exited.seq > changed.seq) == (7, None, False, True)
    assert mux.client.read("job").strip().endswith("5000\nlast words")
    assert mux.client.read("job", history=True).split()[:5000] == [str(n) for n in range(1, 5001)]
    assert "has ended" in mux.refusal("keys", "job", "x", code=5)
    mux.new("cat", name="job")
    assert watcher.next(SessionRemoved).uid == exited.uid
    assert watcher.next(SessionStarted).uid != exited.uid


def test_a_signal_is_reported_and_counts_as_lost(mux):
    name = mux.new("cat")
    os.kill(mux.info(name).pid, signal.SIGKILL)
    info = mux.wait(name, "exited")
    assert (info.exit_code, info.signal, info.lost) == (None, 9, True)


def test_kill_exited_leaves_running_sessions(mux):
    mux.new("cat", name="runs")
    mux.wait(mux.new("true", name="done"), "exited")
    assert mux.run("kill", "--exited").stdout == "removed done\n"
    assert [info.name for info in mux.client.ls()] == ["runs"]


def test_rename_keeps_the_uid(mux):
    watcher = mux.watch()
    uid = mux.info(mux.new("cat", name="old")).uid
    mux.run("rename", "old", "new name")
    renamed = watcher.next(SessionRenamed)
    assert (renamed.session, renamed.previous, renamed.uid) == ("new name", "old", uid)
    assert mux.info(uid).name == "new name"


def test_one_sessions_events_end_with_it_and_can_be_read_afterwards(mux):
    mux.new("cat", name="other")
    watcher = mux.watch(session=mux.new("cat", name="mine"))
    mux.client.kill("mine")
    watcher.wait_for_end()
    assert isinstance(watcher.events[-1], SessionRemoved)
    assert ({event.session for event in watcher.events[1:]}, mux.states("mine")[-1]) == ({"mine"}, "exited")
    assert "no session is named" in mux.refusal("events", "--session", "typo", "--since", "0", "--no-follow")


@pytest.mark.slow
def test_wait_tells_its_outcomes_apart(mux):
    name = mux.shell(r"printf '\033]7501;state=working\033\\'; read x; printf '\033]7501;state=blocked\033\\'; read x")
    assert mux.run("wait", name, "--for", "idle,active", "--timeout", "30").returncode == 0
    mux.wait(name, "active")
    assert "still active" in mux.refusal("wait", name, "--for", "error", "--timeout", "0", code=124)
    waiting = mux.background("wait", name, "--for", "awaiting_confirmation")
    mux.client.keys(name, "Enter")
    assert waiting.communicate()[0] == b"awaiting_confirmation\n"
    mux.client.keys(name, "Enter")
    assert "ended (exit 0)" in mux.refusal("wait", name, "--for", "error", code=5)


def test_explain_names_the_deciding_evidence(mux):
    name = mux.shell(r"printf '\033]7501;state=working\033\\'; cat")
    wait_for(lambda: mux.info(name).source == "status")
    assert mux.json("explain", name)["evidence"][0]["source"] == "status"
    assert "*  status" in mux.run("explain", name).stdout
    assert "-> active (status)" in wait_for(lambda: open(mux.paths.log).read())  # noqa: SIM115


def test_a_program_gets_the_environment_of_its_own_new(mux):
    mux.run("new", "-d", "-n", "first", "cat", env={"ONLY_FIRST": "1"})
    outer = {"MINE": "é", "TMUX": "x", "TMUX_PANE": "%1", "KITTY_PID": "2", "COLUMNS": "9", "TERM": "screen"}
    mux.run("new", "-d", "-n", "second", "--size", "200x60", "env", env=outer)
    info = mux.wait("second", "exited")
    got = dict(line.split("=", 1) for line in mux.client.read("second").splitlines() if line)
    assert not {"ONLY_FIRST", "TMUX", "TMUX_PANE", "KITTY_PID", "COLUMNS", "CCMUX_NOFILE", "COLORTERM"} & set(got)
    assert [got[name] for name in ("MINE", "TERM", "TERM_PROGRAM")] == ["é", "xterm-256color", "ccmux"]
    assert got["CCMUX_SESSION"] == info.uid


def test_bytes_that_are_not_utf8_reach_the_program_unchanged(mux):
    odd = os.fsdecode(b"caf\xe9")
    (mux.folder / odd).mkdir()
    name = mux.new("sh", "-c", 'printf "%s %s %s" "$0" "$ODD" "${PWD##*/}" > ../out', odd, env={"ODD": odd}, cwd=odd)
    mux.wait(name, "exited")
    assert (mux.folder / "out").read_bytes() == b"caf\xe9 caf\xe9 caf\xe9"
    assert len(mux.json("ls")) == 1


def test_a_program_starts_with_default_signals_its_callers_umask_and_no_stray_descriptor(mux):
    mux.new("cat")
    earlier = os.umask(0o027)
    try:
        name = mux.shell(
            "grep SigIgn /proc/self/status; umask; yes | head -1; ls /proc/$$/fd; stty size", size=(90, 20)
        )
    finally:
        os.umask(earlier)
    mux.wait(name, "exited")
    _, ignored, *rest = mux.client.read(name).split()
    assert int(ignored, 16) & (1 << 31) - 1 == 0  # above these, glibc has signals of its own that nobody can reset
    assert rest == ["0027", "y", "0", "1", "2", "20", "90"]


def test_the_users_folder_cannot_shadow_the_servers_modules(mux):
    for module in ("yaml", "trio", "json"):
        (mux.folder / f"{module}.py").write_text("open('/' + __file__ + '.ran', 'w')")
    mux.run("new", "-d", "cat")
    assert not list(mux.folder.glob("*.ran"))


@pytest.mark.slow
def test_a_recording_replays_to_the_same_states_and_holds_no_password(mux):
    script = r"printf '\033]7501;state=working\033\\'; stty -echo; echo ready; read x; echo got it"
    mux.run("new", "-d", "--record", "bug.cast", "sh", "-c", script)
    mux.expect("work", "ready")
    mux.wait("work", "active")
    mux.run("server", "restart")
    mux.client.keys("work", "hunter2", "Enter")
    mux.wait("work", "exited")
    recording = mux.folder / "bug.cast"
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600
    assert "got it" in recording.read_text()
    assert "hunter2" not in recording.read_text()
    events = map(json.loads, mux.run("replay", recording, "--json").stdout.splitlines())
    assert "active" in [event.get("state") for event in events]
    assert "File exists" in mux.refusal("new", "-d", "--record", "bug.cast", "cat")


BAD_INPUT = [
    (["new", "-d", "no-such-program"], 1, "command not found: no-such-program"),
    (["new", "-d", "./missing"], 1, "command not found: ./missing"),
    (["new", "-d", "/etc/passwd"], 1, "not an executable"),
    (["new", "-d", "--cwd", "nowhere", "cat"], 1, "nowhere: it does not exist"),
    (["new", "-d", "-n", "taken", "cat"], 1, "'taken' is taken"),
    (["new", "-d", "-n", "a:b", "cat"], 1, "cannot be a session's name"),
    (["new", "-d", "-n", "\x1b[31m", "cat"], 1, "cannot be a session's name"),
    (["new", "-d", "-n", "", "cat"], 1, "cannot be a session's name"),
    (["new", "-d", "--size", "big", "cat"], 2, "not a size"),
    (["new", "-d", "--size", "1001x10", "cat"], 2, "out of range"),
    (["new", "-d", "--size", "0x0", "cat"], 2, "out of range"),
    (["new", "-d", "--agent", "nobody", "cat"], 1, "nobody"),
    (["new", "cat"], 1, "needs a terminal; add -d"),
    (["attach", "taken"], 1, "needs a terminal"),
    (["read", "unknown"], 1, "no session is named 'unknown'"),
    (["kill", "unknown"], 1, "no session is named 'unknown'"),
    (["kill"], 2, "either a NAME or --exited"),
    (["rename", "taken", "other"], 1, "'other' is taken"),
    (["wait", "taken", "--for", "idel"], 2, "'idel' is not a state"),
    (["events", "--since", "99999"], 1, "there is no event 99999"),
    (["events", "--session", "unknown"], 1, "no session is named"),
    (["resume", "taken"], 1, "still running"),
    (["server", "stop"], 1, "add --force"),
    (["frobnicate"], 2, "No such command"),
]


@pytest.mark.slow
@pytest.mark.long
def test_bad_input_gets_one_line_that_names_the_cause_and_changes_nothing(mux):
    mux.new("cat", name="taken")
    mux.new("cat", name="other")
    for arguments, code, cause in BAD_INPUT:
        assert cause in mux.refusal(*arguments, code=code)
    assert [(info.name, is_running(info.pid)) for info in mux.client.ls()] == [("taken", True), ("other", True)]


def test_a_file_that_the_kernel_cannot_run_is_refused(mux):
    (mux.bin / "garbage").write_bytes(b"\x00\x01")
    (mux.bin / "garbage").chmod(0o755)
    assert "Exec format error; a script needs a #! line" in mux.refusal("new", "-d", "garbage")
    (mux.bin / "garbage").write_text("#!/no/such/shell")
    assert "the interpreter on its #! line is missing" in mux.refusal("new", "-d", "garbage")
    assert mux.client.ls() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise",
    [
        "head -c 300000 /dev/urandom",
        r"printf '\377\376\300\200\355\240\200'",
        r"printf '\033]0;'; head -c 3000000 /dev/zero | tr '\0' x",
        r"printf '\033['; yes '1;' | tr -d '\n' | head -c 3000000",
    ],
)
@pytest.mark.long
def test_noise_from_one_program_touches_no_other(mux, noise):
    mux.new("cat", name="calm")
    pid = mux.health().pid
    mux.wait(mux.shell(f"stty -echo; {noise}"), "exited")
    mux.client.keys("calm", "still here", "Enter")
    mux.expect("calm", "still here\nstill here")
    assert (mux.health().pid, mux.health().detector_errors) == (pid, 0)
