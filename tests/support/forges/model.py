"""What the mocks of GitHub and GitLab share: the project's state, a web server, and the faults that a test can script.

Repositories are real and bare, and git reaches them through `insteadOf` in the test's config. Heads and conflicts come
from git. The rest is in memory. A subclass words all of it in its forge's API, in `answer`.
"""

import contextlib
import itertools
import json
import socketserver
import subprocess
import threading
from abc import abstractmethod
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from ccmux_server.forges.forge import ForgeProject
from tests.support.forges.hosted import Hosted
from tests.support.repository import git, tip


class Request(NamedTuple):
    """`path` is still percent-encoded."""

    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


class Answer(NamedTuple):
    """A `body` that is not bytes is sent as JSON."""

    status: int
    body: object
    headers: dict | None = None


@dataclass
class Comment:
    """With a `verdict` it is a review. `code` is the line that a comment on a line is about."""

    id: int
    author: str
    text: str
    path: str | None = None
    line: int | None = None
    code: str = ""
    verdict: str | None = None


@dataclass
class Pull:
    """`source` is the path of the project that has the branch."""

    number: int
    source: str
    branch: str
    base: str
    title: str
    body: str = ""
    draft: bool = False
    author: str = "me"
    head: str = ""
    state: str = "open"
    merge_commit: str | None = None
    comments: list = field(default_factory=list)


@dataclass
class HostedIssue:
    number: int
    title: str
    text: str
    author: str
    state: str = "open"


@dataclass
class Status:
    id: int
    commit: str
    name: str
    state: str
    log: str


def time_of(thing):
    """When a comment or a status was made. Ids grow, so each is a second after the one before."""
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=thing.id)).strftime("%Y-%m-%dT%H:%M:%SZ")


class MockForge(Hosted):
    unreachable = False
    """Each connection is closed with no answer."""
    server_error = None
    """A status such as 502, with which each request is answered."""
    login_expired = False
    rate_limited_until = None
    """A Unix time. The limit holds until a test sets this to None again."""
    page_size = 100
    """No page is longer, whatever the client asks for."""
    lose_answer = False
    """The next request that opens a pull request gets no answer."""
    on_request = None
    """It is called with each `Request` before anything else is done."""
    on_opened = None
    """It is called with a `Pull` that a request has opened, before the answer is sent."""

    def __init__(self, mux, kind, host, path="team/shop"):
        self.project = ForgeProject(kind, host, path)
        self.env = {}
        self.requests = []
        self.writers = {"me", "colleague"}
        self.repositories, self.pull_requests, self.issues, self.statuses = {}, {}, {}, []
        self.ids = itertools.count(1000)
        self.lock = threading.RLock()
        self._mux = mux
        self._numbers = itertools.count(1)
        self._merged_trees = {}

    @abstractmethod
    def answer(self, request):
        """The `Answer` of the forge's API, which also words `login_expired`, `rate_limited_until` and `page_size`."""

    @contextlib.contextmanager
    def listening(self, address=("127.0.0.1", 0)):
        """Serves on loopback, or on the Unix socket at a path, and gives the address."""
        kind = socketserver.ThreadingUnixStreamServer if isinstance(address, str) else socketserver.ThreadingTCPServer
        with kind(address, _Handler) as server:
            server.forge, server.daemon_threads = self, True
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield server.server_address
            finally:
                server.shutdown()

    def respond(self, request):
        """Returns None where the client is to get no answer."""
        self.requests.append(request)
        if self.on_request:
            self.on_request(request)
        if self.unreachable:
            return None
        if self.server_error:
            return Answer(
                self.server_error, b"<html><h1>The server has failed</h1></html>", {"Content-Type": "text/html"}
            )
        with self.lock:
            before = len(self.pulls())
            answer = self.answer(request)
            opened = list(self.pull_requests.values())[before:]
        if opened and self.on_opened:
            self.on_opened(opened[0])
        if opened and self.lose_answer:
            self.lose_answer = False
            return None
        return answer

    # Repositories

    def url(self, project):
        self.bare(project.path)
        return f"https://{project.host}/{project.path}.git"

    def bare(self, path=None):
        """The folder of a project's repository, which is made on first use."""
        path = path or self.project.path
        if path not in self.repositories:
            folder = self._mux.root / "forge" / f"{path}.git"
            git(self._mux.root, "init", "--bare", "--template=", "-b", "main", str(folder))
            url = f"https://{self.project.host}/{path}.git"
            git(self._mux.root, "config", "--file", str(self._mux.home / ".gitconfig"), f"url.{folder}.insteadOf", url)
            self.repositories[path] = folder
        return self.repositories[path]

    def fork(self, folder, remote, path="me/shop"):
        fork = ForgeProject(self.project.kind, self.project.host, path)
        git(self.bare(path), "fetch", str(self.bare()), "refs/heads/*:refs/heads/*")
        git(folder, "remote", "add", "-f", remote, self.url(fork))
        return fork

    def branches(self, path=None):
        """The commit of each branch."""
        listed = git(self.bare(path), "for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listed.splitlines())

    # Pull requests and issues

    def next_number(self, of):
        """`of` is `self.issues` or `self.pull_requests`. A forge that counts them apart overrides this."""
        return next(self._numbers)

    def open_pull(self, branch, base="main", title="A change", *, source=None, **more):
        with self.lock:
            pull = Pull(self.next_number(self.pull_requests), source or self.project.path, branch, base, title, **more)
            self.pull_requests[pull.number] = pull
            self.pulls()
            return pull

    def pulls(self):
        """An open pull request follows its branch, and is closed when that is deleted."""
        with self.lock:
            still_open = [pull for pull in self.pull_requests.values() if pull.state == "open"]
            branches = {source: self.branches(source) for source in {pull.source for pull in still_open}}
            for pull in still_open:
                if not (head := branches[pull.source].get(pull.branch)):
                    pull.state = "closed"
                elif head != pull.head:
                    pull.head = head
                    if pull.source != self.project.path:
                        git(self.bare(), "fetch", str(self.bare(pull.source)), f"+{head}:refs/pull/{pull.number}/head")
            return list(self.pull_requests.values())

    def conflicts(self, pull, branches=None):
        """`branches` spares a caller with many pull requests a run of git for each."""
        base = (branches or self.branches()).get(pull.base)
        return pull.state == "open" and bool(base) and not self._merged_tree(base, pull.head)

    def _merged_tree(self, *commits):
        if commits not in self._merged_trees:
            try:
                self._merged_trees[commits] = git(self.bare(), "merge-tree", "--write-tree", *commits).strip()
            except subprocess.CalledProcessError as error:
                assert error.returncode == 1, error.stderr
                self._merged_trees[commits] = None
        return self._merged_trees[commits]

    def merge(self, number, delete_branch=False):
        """When the branch is deleted, the pull requests that were stacked on it get its base."""
        with self.lock:
            self.pulls()
            pull = self.pull_requests[number]
            base = tip(self.bare(), f"refs/heads/{pull.base}")
            tree = self._merged_tree(base, pull.head)
            assert tree and pull.state == "open", f"{pull} cannot be merged"
            commit = git(self.bare(), "commit-tree", tree, "-p", base, "-m", f"{pull.title} (#{number})").strip()
            git(self.bare(), "update-ref", f"refs/heads/{pull.base}", commit, base)
            pull.state, pull.merge_commit = "merged", commit
            if delete_branch:
                git(self.bare(pull.source), "update-ref", "-d", f"refs/heads/{pull.branch}")
                for other in self.pulls():
                    if (other.state, other.base, pull.source) == ("open", pull.branch, self.project.path):
                        other.base = pull.base

    def close(self, number):
        with self.lock:
            self.pulls()
            self.pull_requests[number].state = "closed"

    def add_issue(self, title, text, author="colleague"):
        with self.lock:
            number = self.next_number(self.issues)
            self.issues[number] = HostedIssue(number, title, text, author)
            return number

    def comment(self, number, text, author="colleague", path=None, line=None):
        with self.lock:
            self.pulls()
            pull = self.pull_requests[number]
            code = git(self.bare(), "show", f"{pull.head}:{path}").splitlines()[line - 1] if line else ""
            pull.comments.append(Comment(next(self.ids), author, text, path, line, code))
            return pull.comments[-1]

    def review(self, number, verdict, text, author="colleague"):
        with self.lock:
            comments = self.pull_requests[number].comments
            comments.append(Comment(next(self.ids), author, text, verdict=verdict))
            return comments[-1]

    def set_status(self, commit, name, state, log=""):
        with self.lock:
            self.statuses.append(Status(next(self.ids), commit, name, state, log))
            return self.statuses[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, self._body())
        if not (answer := self.server.forge.respond(request)):
            return
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        headers = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(body)}
        with contextlib.suppress(ConnectionError):  # a test may have killed the client
            self.send_response(answer.status)
            for name, value in (headers | (answer.headers or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT = do_PATCH = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def log_message(self, *_):
        pass
