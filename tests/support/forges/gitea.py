"""The real Gitea on loopback, for the real `tea`. The tests of one process share a server, and each has a project."""

import atexit
import base64
import contextlib
import functools
import itertools
import json
import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from ccmux_server.forges.forge import ForgeProject
from tests.support.forges.hosted import Hosted, forge_program
from tests.support.mux import wait_for
from tests.support.needs import SYSTEM_PATH
from tests.support.repository import git
from tests.support.tty import PATIENCE

PAGE = 4
"""The most that the server puts on a page, so that a test needs few items to fill several."""
SHARES_SERVER = pytest.mark.xdist_group("gitea")
"""Keeps the tests that need the server on one worker, so that a parallel run starts it once."""
_PASSWORD = "only-for-tests"
# Gitea inherits its socket, so that no other test can take the port. It ends even if the tests' process is killed.
# With an inherited socket it sends SIGTERM to its parent, which it takes for the server that it replaces.
_UNTIL_STDIN_ENDS = (
    'trap "" INT TERM; LISTEN_FDS=1 "$@" 3<&1 >output 2>&1 & exec >/dev/null 2>&1;'
    ' read _; kill -KILL $!; wait; rm -rf "$0"'
)
_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[api]
MAX_RESPONSE_ITEMS = {page}
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
BATCH_LENGTH = 1
[log]
LEVEL = warn
"""


class Server:
    """Its accounts are `owner`, who has every project, and `me`, `colleague` and `stranger`."""

    def __init__(self, program, cleanups):
        folder = Path(tempfile.mkdtemp(prefix="gitea", dir="/tmp"))
        cleanups.callback(shutil.rmtree, folder, ignore_errors=True)
        # Gitea refuses to run as root, and another user may be unable to reach the folder that it was installed in.
        user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        options = {"cwd": folder, "env": {"HOME": str(folder), "USER": user.pw_name, "PATH": SYSTEM_PATH}}
        if not os.geteuid():
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            program = shutil.copy(program, folder)
        listener = cleanups.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = listener.getsockname()[1]
        self.host, self.numbers = f"127.0.0.1:{port}", itertools.count(1)
        (folder / "app.ini").write_text(_SETTINGS.format(user=user.pw_name, folder=folder, port=port, page=PAGE))
        for path in (folder, folder / "app.ini"):
            os.chown(path, user.pw_uid, -1)
        gitea, log = [program, "--config", folder / "app.ini"], folder / "output"
        owner = f"admin user create --admin --username owner --password {_PASSWORD} --email owner@example.com"
        for command in ("migrate", f"{owner} --must-change-password=false"):
            done = subprocess.run([*gitea, *command.split()], capture_output=True, timeout=PATIENCE, **options)
            assert not done.returncode, done
        with listener:
            argv = ["sh", "-c", _UNTIL_STDIN_ENDS, folder, *gitea, "web"]
            cleanups.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=listener, **options))
        try:
            self.ask("owner", "GET", "version")
        except OSError:
            pytest.fail(f"Gitea has not started:\n{log.read_text()}")
        for name in ("me", "colleague", "stranger"):
            self.add_account(name)
        scopes = ["write:repository", "read:issue", "read:user", "read:organization"]
        self.token = self.ask("me", "POST", "users/me/tokens", name="tea", scopes=scopes)["sha1"]

    def add_account(self, name):
        account = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
        self.ask("owner", "POST", "admin/users", must_change_password=False, **account)

    def ask(self, account, method, path, /, **fields):
        headers = {"Authorization": _basic(account), "Content-Type": "application/json"}
        return self.send(method, f"api/v1/{path}", headers, fields)

    def send(self, method, path, headers, fields):
        data = None if method == "GET" else json.dumps(fields).encode()
        request = urllib.request.Request(f"http://{self.host}/{path}", data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            with error:
                error.add_note(f"{method} {path}: {error.read().decode()}")
            raise


def _basic(account):
    return "Basic " + base64.b64encode(f"{account}:{_PASSWORD}".encode()).decode()


@functools.cache
def _server(program):
    cleanups = contextlib.ExitStack()
    atexit.register(cleanups.close)
    return Server(program, cleanups)


def log_in(config, *logins):
    """Writes tea's file under the folder that XDG_CONFIG_HOME names. JSON is also YAML."""
    (config / "tea").mkdir(parents=True, exist_ok=True)
    (config / "tea/config.yml").write_text(json.dumps({"logins": logins}))


@contextlib.contextmanager
def serve(mux):
    server, config = _server(forge_program("gitea")), mux.root / "gitea-config"
    (mux.bin / "tea").symlink_to(forge_program("tea"))
    log_in(config, {"name": "test", "url": f"http://{server.host}", "token": server.token, "user": "me"})
    (config / "git").mkdir()
    (config / "git/config").write_text(f'[http "http://{server.host}"]\nextraHeader = Authorization: {_basic("me")}\n')
    with mock.patch("ccmux_server.forges.gitea.CONFLICT_AFTER_S", 0.5):
        yield HostedGitea(server, config)


class HostedGitea(Hosted):
    """The project is an organisation's. `me` is a plain collaborator, whom Gitea does not tell what others may do."""

    def __init__(self, server, config):
        self.server, self.config, self.organisation = server, config, f"team{next(server.numbers)}"
        self.env = {"XDG_CONFIG_HOME": str(config)}
        self.project = ForgeProject("gitea", server.host, f"{self.organisation}/calc")
        server.ask("owner", "POST", "orgs", username=self.organisation)
        server.ask("owner", "POST", f"orgs/{self.organisation}/repos", name="calc", default_branch="main")
        for name in ("me", "colleague"):
            self.ask("owner", "PUT", f"collaborators/{name}", permission="write")

    def ask(self, account, method, path, /, **fields):
        return self.server.ask(account, method, f"repos/{self.project.path}/{path}".rstrip("/"), **fields)

    def connect(self, folder, remote="origin"):
        super().connect(folder, remote)
        wait_for(lambda: not self.ask("me", "GET", "")["empty"], "Gitea to take in the first push")

    def url(self, project):
        return f"http://{project.host}/{project.path}.git"

    def fork(self, folder, remote, account="me"):
        fork = self.ask(account, "POST", "forks", name=f"calc-of-{self.organisation}")
        project = ForgeProject("gitea", self.project.host, fork["full_name"])
        git(folder, "remote", "add", remote, self.url(project))
        return project

    def add_issue(self, title, text, author="colleague"):
        return self.ask(author, "POST", "issues", title=title, body=text)["number"]

    def pulls(self):
        listed = []
        for page in itertools.count(1):
            listed += self.ask("me", "GET", f"pulls?state=all&limit={PAGE}&page={page}")
            if len(listed) < page * PAGE:
                break
        found = [
            SimpleNamespace(
                number=pull["number"],
                branch=pull["head"]["label"],
                base=pull["base"]["ref"],
                head=pull["head"]["sha"],
                state="merged" if pull["merged"] else pull["state"],
                title=re.sub("^WIP: ", "", pull["title"]),
                body=pull["body"],
                draft=pull["draft"],
            )
            for pull in listed
        ]
        return sorted(found, key=lambda pull: pull.number)

    def set_status(self, commit, name, state, log=""):
        """A status from outside Gitea has no log, so the log's end is its description."""
        state = {"pending": "pending", "passed": "success", "failed": "failure"}[state]
        status = {"context": name, "state": state, "description": log[-255:], "target_url": "http://127.0.0.1/ci"}
        self.ask("colleague", "POST", f"statuses/{commit}", **status)

    def comment(self, number, text, author="colleague", path=None, line=None):
        if path:
            comments = [{"path": path, "new_position": line, "body": text}]
            self.ask(author, "POST", f"pulls/{number}/reviews", event="COMMENT", comments=comments)
        else:
            self.ask(author, "POST", f"issues/{number}/comments", body=text)

    def review(self, number, verdict, text, author="colleague"):
        event = {"approved": "APPROVED", "changes_requested": "REQUEST_CHANGES", "commented": "COMMENT"}[verdict]
        self.ask(author, "POST", f"pulls/{number}/reviews", event=event, body=text)

    def merge(self, number, delete_branch=False):
        def merges():
            try:
                self.ask("owner", "POST", f"pulls/{number}/merge", Do="squash", delete_branch_after_merge=delete_branch)
            except urllib.error.HTTPError as error:
                if "try again later" not in error.__notes__[0]:
                    raise
                return False
            return True

        wait_for(merges, "Gitea to find that it can merge")

    def close(self, number):
        self.ask("owner", "PATCH", f"pulls/{number}", state="closed")
