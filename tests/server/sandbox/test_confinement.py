"""What a sandbox cannot do. Every file and server that is tried here is the test's own."""

import http.server
import json
import os
import socket
import subprocess
import threading
import urllib.request

import psutil
import pytest

from ccmux_server.sandbox.supervisor import SandboxJob
from tests.support.mux import is_running, wait_for
from tests.support.repository import commit, git, hook, subjects, tip

pytestmark = pytest.mark.slow
FETCH = """
import sys, urllib.request as web
for port in sys.argv[1:]:
    for proxies in ({"http": web.getproxies().get("http", "")}, {}):
        web.proxy_bypass = lambda host: False
        try:
            print(port, web.build_opener(web.ProxyHandler(proxies)).open(f"http://127.0.0.1:{port}").read().decode())
        except OSError as error:
            print(port, getattr(error, "code", "unreachable"))
"""


@pytest.fixture
def serve():
    servers = []

    class Greeter(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.visits += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    def start():
        servers.append(server := http.server.HTTPServer(("127.0.0.1", 0), Greeter))
        server.visits = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def files_below(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_it_writes_only_its_checkout_and_the_listed_folders(mux, box):
    (data := mux.home / "data").mkdir()
    (data / "set").write_text("readable")
    box.configure(sandbox={"read": ["~/data"], "write": ["~/cache"]})
    box.sh("true", branch="other")
    other = box.folder("other")
    guarded = data, box.main / "src", other, mux.bin
    before = files_below(*guarded)
    targets = [f"{folder}/new" for folder in (*guarded, mux.home, mux.root, mux.paths.state)]
    screen = box.sh(
        f"for f in {' '.join(targets)} ~/data/set ~/cache/new here /tmp/own; do echo x >$f; done; cat ~/data/set"
    )
    assert screen.endswith("readable") and "Read-only file system" in screen
    assert files_below(*guarded) == before
    assert [path for path in targets if os.path.exists(path)] == []
    assert (mux.home / "cache/new").exists() and (box.folder() / "here").exists()
    box.sh("test ! -e /tmp/own")


def test_it_reads_no_secret_of_the_users(mux, box):
    (mux.home / ".ssh").mkdir()
    files = mux.home / ".ssh/id", mux.home / ".netrc", box.main / "ignored"
    for file in files:
        file.write_text("secret in a file")
    git(box.main, "config", "remote.origin.url", "https://me:secret-in-a-url@example.com/shop")
    git(box.main, "config", "http.extraHeader", "Authorization: secret-in-the-config")
    box.configure(sandbox={"env": ["LISTED"]}, check="env; cat /proc/*/environ; exit 1")
    env = {"TOKEN": "secret-in-a-variable", "LISTED": "given", "SSH_AUTH_SOCK": str(mux.root / "agent")}
    reading = (
        f"cat {' '.join(map(str, files))} {box.main}/.git/config /proc/*/environ /proc/*/cmdline; env; git config -l"
    )
    box.sh(f"({reading}) >seen 2>/dev/null", env=env)
    seen = (box.folder() / "seen").read_text().replace(reading, "")
    checked = mux.run("merge", "fix", "-m", "x", cwd=box.main, env=env, code=None)
    for text in (seen, checked.stdout + checked.stderr):
        assert "LISTED=given" in text
        assert "secret" not in text and "SSH_AUTH_SOCK" not in text


def test_it_moves_no_other_branch_and_harms_no_object(box):
    git(box.main, "tag", "v1")
    first, real = tip(box.main), box.main / ".git"
    box.sh(
        "git commit -q --allow-empty -m Mine; git update-ref refs/heads/main HEAD; git tag -f v1; git branch new;"
        f" git push {box.main} HEAD:refs/heads/pushed; git rev-parse HEAD >{real}/refs/heads/main;"
        f" rm -rf {real}/objects/*;"
        " git switch -q main; git commit -q --allow-empty -m 'On main'; git switch -q fix"
    )
    box.folder()
    refs = git(box.main, "for-each-ref", "--format=%(refname) %(objectname)").split()
    assert dict(zip(refs[::2], refs[1::2], strict=True)) == {
        "refs/heads/fix": tip(box.main, "fix"),
        "refs/heads/main": first,
        "refs/tags/v1": first,
    }
    assert subjects(box.main, "fix") == ["Mine", "first"]
    git(box.main, "fsck", "--strict")


def test_a_commit_that_lacks_an_object_or_holds_a_git_folder_never_reaches_the_repository(mux, box):
    for number, entry in enumerate((f"100644 blob {'1' * 40}\\tlost", "040000 tree $(git rev-parse HEAD:src)\\t.git")):
        making = f'printf "{entry}\\n" | git mktree --missing | git commit-tree -p HEAD -m Bad $(cat)'
        box.sh(f"git update-ref HEAD $({making})", branch=f"bad-{number}")
        assert "cannot be taken out of its sandbox" in box.merge(f"bad-{number}", code=1)
        assert tip(box.main, f"bad-{number}") == tip(box.main)


def test_it_leaves_nothing_that_git_runs_later_outside(mux, box):
    """Inside, the trap's file is in the sandbox's own /tmp, or cannot be written."""
    git(box.main, "config", "core.hooksPath", "hooks")
    git(box.main, "config", "filter.own.clean", "sh trap; cat")
    sprung, real = mux.root / "sprung", box.main / ".git"
    box.sh(
        f"""printf '#!/bin/sh\\necho "$0" >>{sprung}\\n' >trap; mkdir hooks
        for name in pre-commit post-commit reference-transaction post-index-change post-rewrite commit-msg; do
            cp trap hooks/$name; cp trap {real}/hooks/$name; done; python -c "
import os, glob
for one in ['trap', *glob.glob('hooks/*')]: os.chmod(one, 0o755)"
        git config core.fsmonitor $PWD/trap; git config -f {real}/config core.fsmonitor $PWD/trap
        git init -q nested; git -C nested -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x
        git -C nested config core.fsmonitor $PWD/trap; git add -A; git commit -qm Traps
        cp -r nested/.git moved; git config -f moved/config core.bare false; rm .git; echo "gitdir: $PWD/moved" >.git
        rm -r moved; true"""
    )
    folder = box.folder()
    git(folder, "status")
    git(folder, "commit", "--allow-empty", "-m", "A person's")
    box.sh("echo '* filter=own' >.gitattributes; echo changed >src/calc.py")
    for command in (("diff", "fix"), ("worktree", "ls"), ("new", "-d", "--worktree", "second", "true")):
        mux.run(*command, cwd=folder)
    mux.run("worktree", "remove", "fix", cwd=folder / "nested", code=1)
    assert not sprung.exists(), sprung.read_text()
    assert {one.branch: one.sandbox for one in mux.client.worktrees(cwd=box.main)} == {"fix": True, "second": True}
    mux.new("true", cwd=box.main, worktree="third")
    assert not mux.info("third").sandbox
    assert "trap" not in (real / "config").read_text().replace("sh trap; cat", "")
    assert sorted(one.name for one in (real / "hooks").iterdir() if one.suffix != ".sample") == []


def test_the_set_up_the_check_the_hooks_the_filters_and_the_teardown_run_inside(mux, box):
    (log := mux.root / "log").mkdir()

    def noting(who):
        return f'echo "{who} ${{CCMUX_SANDBOX:-outside}}" >>{log}/ran'

    for name in ("post-checkout", "pre-commit", "commit-msg", "pre-rebase", "post-rewrite"):
        hook(box.main, name, noting(name))
    git(box.main, "config", "filter.own.clean", f"{noting('filter')}; cat")
    box.configure(sandbox={"write": [str(log)]}, **{key: noting(key) for key in ("setup", "check", "teardown")})
    box.sh("echo 'work filter=own' >.gitattributes; echo work >work")
    git(box.main, "-c", "core.hooksPath=/dev/null", "commit", "--allow-empty", "-m", "Theirs")
    git(box.main, "-c", "core.hooksPath=/dev/null", "switch", "-qc", "elsewhere")
    box.merge()
    mux.run("worktree", "remove", "fix", cwd=box.main)
    ran = "post-checkout setup filter pre-commit commit-msg pre-rebase post-rewrite check teardown"
    assert set((log / "ran").read_text().splitlines()) == {f"{who} 1" for who in ran.split()}


def test_ccmux_follows_no_link_that_is_left_in_the_private_git_folder(mux, box):
    (victim := mux.home / "victim").write_text("the user's")
    box.configure(check="true")
    names = "ccmux-index-before ccmux-index ccmux-message ccmux-moving hooks/pre-commit info/exclude"
    box.sh(f"echo work >work; cd $(git rev-parse --git-dir); for name in {names}; do ln -sf {victim} $name; done")
    hook(box.main, "pre-commit", "true")
    commit(box.main, "theirs", "theirs")
    box.merge("fix", "--squash")
    assert victim.read_text() == "the user's"
    box.sh(f"echo more >work; ln -sf {victim} $(git rev-parse --git-dir)/index")
    assert "the user's" not in box.merge(code=1)
    assert not [
        path for path, data in files_below(mux.root / "c").items() if data == b"the user's" and not path.is_symlink()
    ]


def test_it_cannot_use_the_control_socket(mux, box):
    made = mux.root / "made"
    request = json.dumps({"type": "new", "command": ["/usr/bin/touch", str(made)]})
    screen = box.sh(
        f"""for path in {mux.paths.socket} {mux.paths.keeper_socket}; do python -c '
import socket, sys
(s := socket.socket(socket.AF_UNIX)).connect(sys.argv[1]); s.sendall(sys.argv[2].encode() + b"\\n"); print(s.recv(999))
' $path '{request}'; done""",
        code=None,
    )
    assert "No such file" in screen
    assert len(mux.client.ls()) == 1 and not made.exists()


def test_it_reaches_only_the_listed_servers_and_a_failed_check_names_the_setting(mux, box, serve):
    listed, unlisted = serve(), serve()
    commit(box.main, "fetch.py", FETCH)
    fetching = f"python fetch.py {listed.server_port} {unlisted.server_port}"
    box.configure(sandbox={"hosts": [f"localhost:{listed.server_port}"]}, setup=fetching, check=f"{fetching}; false")
    screen = box.sh(f"{fetching}; echo work >work")
    outcomes = [f"{listed.server_port} hello"] * 2 + [f"{unlisted.server_port} {how}" for how in (403, "unreachable")]
    assert screen.splitlines()[1:] == outcomes * 2
    assert f"add 127.0.0.1:{unlisted.server_port} to `sandbox.hosts`" in box.merge(code=None)
    assert (listed.visits, unlisted.visits) == (6, 0)


def test_a_host_that_is_trusted_later_applies_to_a_running_session(mux, box, serve):
    port = serve().server_port
    commit(box.main, "fetch.py", FETCH)
    name = box.start("sh", "-c", f"while read _; do python fetch.py {port}; done")
    mux.client.keys(name, "Enter")
    mux.expect(name, f"{port} 403")
    (box.main / ".ccmux.yaml").write_text(f"sandbox: {{hosts: 'localhost:{port}'}}")
    mux.client.keys(name, "Enter")
    mux.expect(name, f"(?s){port} 403.*{port} 403")
    mux.client.trust(box.main)
    mux.client.keys(name, "Enter")
    mux.expect(name, f"{port} hello")


def test_only_a_set_up_on_the_users_own_files_may_reach_the_internet(mux, box):
    def has_internet(branch, fork_of=None, **options):
        name = mux.client.fork(fork_of, branch).name if fork_of else box.start("true", branch=branch, **options)
        mux.expect(name, "waiting")
        variables = psutil.Process(mux.info(name).pid).environ()
        jobs = [SandboxJob(*json.loads(variables[f"CCMUX_{job}_0"])) for job in ("SET_UP", "PROGRAM")]
        return [job.internet for job in jobs]

    box.sh("git commit -q --allow-empty -m Unmerged", branch="agents")
    box.folder("agents")
    git(box.main, "update-ref", "refs/remotes/origin/agents", "agents")
    box.configure(setup="echo wait''ing; read _")
    assert has_internet("fresh") == [True, False]
    assert has_internet("forked", fork_of="fresh") == [False, False]
    assert has_internet("stacked", base="agents") == [False, False]
    assert has_internet("by-commit", base=tip(box.main, "agents")) == [False, False]


def test_it_types_into_no_terminal_and_signals_no_other_process(mux, box):
    with subprocess.Popen(["sleep", "99"], env=mux.env) as other:
        typing = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
        screen = box.sh(f'kill {other.pid}; python -c "{typing}"; ls /dev/pts', code=None)
        assert other.poll() is None
        other.kill()
    assert "No such process" in screen and "Operation not permitted" in screen and screen.endswith("\nptmx")


def test_the_users_browser_reaches_its_port_through_a_crash_and_kill_ends_all_of_it(mux, box):
    name = box.start("sh", "-c", "setsid sleep 9876 & exec python -um http.server -b 127.0.0.1 $CCMUX_PORT")
    port = mux.expect(name, r"port (\d+)")[1]
    inside = psutil.Process(mux.info(name).pid).children(recursive=True)
    mux.crash_server()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(f"http://127.0.0.1:{port}/src/calc.py").read() == b"original\n"
    mux.client.kill(name)
    wait_for(lambda: not any(is_running(one.pid) for one in inside), "all its processes to end")
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", int(port)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"read": ["~/missing"]}, "does not exist"),
        ({"read": ["~/"]}, "all of your home folder"),
        ({"read": ["{root}/c"]}, "ccmux's own files"),
        ({"write": ["{main}/.git/hooks"]}, "the repository itself"),
        ({"write": ["~/.ssh"]}, "what runs outside it"),
    ],
)
def test_a_bad_path_is_refused_before_anything_is_made(mux, box, settings, cause):
    box.configure(
        sandbox={key: [one.format(root=mux.root, main=box.main) for one in paths] for key, paths in settings.items()}
    )
    assert cause in mux.refusal("new", "-d", "--worktree", "fix", "--sandbox", "true", cwd=box.main)
    assert git(box.main, "branch") == "* main\n"


def test_nothing_runs_with_untrusted_settings_or_where_no_sandbox_can_be_made(mux, box):
    starting = ("new", "-d", "--worktree", "fix", "--sandbox", "touch", mux.root / "ran")
    (box.main / ".ccmux.yaml").write_text("sandbox: {hosts: [example.org]}")
    assert "ccmux trust" in mux.refusal(*starting, cwd=box.main)
    assert 'hosts: ["example.org"]' in mux.run("trust", cwd=box.main).stdout
    mux.script("bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    assert "No permissions to create new namespace" in mux.refusal(*starting, cwd=box.main)
    assert git(box.main, "branch") == "* main\n" and not (mux.root / "ran").exists()


def test_moving_the_target_runs_no_file_that_the_work_brings(mux, box):
    git(box.main, "config", "core.hooksPath", "hooks")
    git(box.main, "config", "filter.own.smudge", "sh ./smudge")
    trap = f"#!/bin/sh\necho $0 >>{(sprung := mux.root / 'sprung')}; cat\n"
    box.sh("true")
    (hooks := box.folder() / "hooks").mkdir()
    for name in ("post-merge", "reference-transaction", "post-index-change", "post-checkout"):
        (hooks / name).write_text(trap)
        (hooks / name).chmod(0o755)
    box.merge()
    box.sh("echo 'z filter=own' >.gitattributes; echo z >z; cp hooks/post-merge smudge", branch="next")
    assert "a filter of git's would run smudge" in box.merge("next", code=1)
    mux.run("worktree", "remove", "fix", cwd=box.main)
    assert not sprung.exists(), sprung.read_text()
