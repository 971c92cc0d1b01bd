"""A mock of GitHub's GraphQL and REST APIs for the real `gh`, which sends all of its requests to the mock's socket."""

import collections
import contextlib
import re
import time
from urllib.parse import unquote

from tests.support.forges.github_graphql import GraphError, Query, connection
from tests.support.forges.hosted import forge_program
from tests.support.forges.model import Answer, MockForge, time_of

TOKEN = "gho_dummy0123456789"
HOST, ENTERPRISE_HOST = "github.localhost", "enterprise.localhost"
HOURLY_LIMIT = 5000
_CONCLUSIONS = {"pending": None, "passed": "SUCCESS", "failed": "FAILURE", "too_long": "CANCELLED"}


@contextlib.contextmanager
def serve(mux, host=HOST):
    (mux.bin / "gh").symlink_to(forge_program("gh"))
    forge = MockGitHub(mux, host)
    with forge.listening(str(mux.root / "github.sock")) as socket:
        (config := mux.home / ".config/gh").mkdir(parents=True)
        (config / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        login = f"oauth_token: {TOKEN}"
        (config / "hosts.yml").write_text(f"{host}:\n  user: me\n  {login}\n  users:\n    me:\n      {login}\n")
        yield forge


class MockGitHub(MockForge):
    """An author whose name ends in `[bot]` is a bot, and the author None is a deleted account.

    A review's verdict may also be `pending` or `dismissed`, and a status's state any conclusion of a check run.
    The state `too_long` is that of a job which Actions has cancelled at its time limit.
    """

    required_approvals = 0
    secondary_limit = None
    """The headers with which each request is refused for a secondary rate limit."""
    may_read_checks = True
    """False for a fine-grained token in a private repository."""
    listed_commit = None
    """The commit with which each pull request's list of commits ends, in place of its head."""

    def __init__(self, mux, host):
        super().__init__(mux, "github", host)
        self.env = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "0"}
        self.used = collections.Counter()
        """The points of `graphql`, and the REST requests of `core`."""
        self.former_paths = {}
        """The present path of each repository that was renamed."""
        self.whole_logs = {}
        """By a job's id, its log as the runner wrote it and when its failed step began. None is an expired log."""
        self._origins = {}

    def set_status(self, commit, name, state, log="", *, app="github-actions", workflow="CI", event="pull_request"):
        """With no `app` it is a commit status, and not a check run."""
        with self.lock:
            status = super().set_status(commit, name, state, log)
            self._origins[status.id] = app, workflow, event
            return status

    def answer(self, request):
        if request.headers["Host"] == "logs.localhost":
            assert "Authorization" not in request.headers
            return Answer(200, self._log(int(request.path[1:]))[0].encode(), {"Content-Type": "text/plain"})
        is_public = self.project.host == HOST
        host, graphql, rest = (
            (f"api.{HOST}", "/graphql", "") if is_public else (self.project.host, "/api/graphql", "/api/v3")
        )
        assert request.headers["Host"] == host
        if self.login_expired or request.headers["Authorization"] != f"token {TOKEN}":
            return _refusal(401, "Bad credentials")
        resource = "graphql" if request.path == graphql else "core"
        if self.secondary_limit is not None:
            message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
            answer = _refusal(403, message)._replace(headers=self.secondary_limit)
        elif self.rate_limited_until:
            message = "API rate limit exceeded for user ID 1."
            errors = {"errors": [{"type": "RATE_LIMITED", "message": message}]}
            answer = Answer(200, errors) if resource == "graphql" else _refusal(403, message)
        elif resource == "graphql":
            query = Query(request.json()["query"], request.json()["variables"])
            self.used[resource] += query.points()
            self._branches = self.branches()
            root = {
                "repository": self._repository,
                "nodes": lambda ids: [self._check(self._status(int(one.removeprefix("CR_")))) for one in ids],
                "createPullRequest": self._create,
                "updatePullRequest": self._update,
            }
            answer = Answer(200, query.answer(root))
        else:
            self.used[resource] += 1
            answer = self._rest(request, request.path.removeprefix(f"{rest}/repos/{self.project.path}/"))
        used = HOURLY_LIMIT if self.rate_limited_until else self.used[resource]
        reset = int(self.rate_limited_until or time.time() + 3600)
        limits = {
            "limit": HOURLY_LIMIT,
            "used": used,
            "remaining": HOURLY_LIMIT - used,
            "reset": reset,
            "resource": resource,
        }
        headers = {f"x-ratelimit-{name}": value for name, value in limits.items()}
        return answer._replace(headers=headers | (answer.headers or {}))

    def _page(self, *parts):
        return "/".join(map(str, (f"https://{self.project.host}", self.project.path, *parts)))

    # GraphQL

    def _connection(self, nodes):
        return lambda **paging: connection(nodes, self.page_size, **paging)

    def _repository(self, owner, name):
        path = self.former_paths.get(f"{owner}/{name}", f"{owner}/{name}").lower()
        if path != self.project.path and path not in self.repositories:
            raise GraphError("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        return {
            "id": f"R_{path}",
            "owner": {"login": path.partition("/")[0]},
            "pullRequest": self._pull,
            "pullRequests": self._from_branch,
            "issueOrPullRequest": self._issue,
            "object": self._commit,
        }

    def _from_branch(self, headRefName, orderBy, **paging):
        pulls = [self._pull(pull.number) for pull in self.pull_requests.values() if pull.branch == headRefName]
        return connection(pulls[:: -1 if orderBy["direction"] == "DESC" else 1], self.page_size, **paging)

    def _pull(self, number):
        if not (pull := self.pull_requests.get(number)):
            raise GraphError("NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}.")
        reviews = [
            {"id": f"PRR_{one.id}", "state": _review_state(one)} for one in pull.comments if one.verdict or one.path
        ]
        opinions = {
            one.author: _review_state(one) for one in pull.comments if one.verdict not in (None, "commented", "pending")
        }
        of_writers = [state for author, state in opinions.items() if author in self.writers]
        decision = "APPROVED" if of_writers.count("APPROVED") >= self.required_approvals else "REVIEW_REQUIRED"
        decision = "CHANGES_REQUESTED" if "CHANGES_REQUESTED" in of_writers else decision
        return {
            "__typename": "PullRequest",
            "id": f"PR_{number}",
            "number": number,
            "url": self._page("pull", number),
            "state": pull.state.upper(),
            "isDraft": pull.draft,
            "headRefOid": pull.head,
            "headRepository": {"id": f"R_{pull.source}"},
            "baseRefName": pull.base,
            "mergeable": lambda: "CONFLICTING" if self.conflicts(pull, self._branches) else "MERGEABLE",
            "mergeCommit": pull.merge_commit and {"oid": pull.merge_commit},
            "reviewDecision": decision if self.required_approvals else None,
            "latestOpinionatedReviews": lambda writersOnly=False, **paging: self._connection(
                [{"state": state} for state in (of_writers if writersOnly else opinions.values())]
            )(**paging),
            "comments": self._connection([{"id": f"IC_{c.id}"} for c in pull.comments if not (c.verdict or c.path)]),
            "reviews": lambda states=None, **paging: self._connection(
                [review for review in reviews if not states or review["state"] in states]
            )(**paging),
            "commits": self._connection([{"commit": self._commit(self.listed_commit or pull.head)}]),
        }

    def _commit(self, oid):
        """Every check run is listed, but only the latest status of each name."""
        statuses = [status for status in self.statuses if status.commit == oid]
        nodes = {one.id if self._origins[one.id][0] else one.name: self._check(one) for one in statuses}
        rollup = {"contexts": self._connection(list(nodes.values())[::-1])} if nodes else None
        return {"__typename": "Commit", "oid": oid, "statusCheckRollup": rollup if self.may_read_checks else _forbid}

    def _check(self, status):
        app, workflow, event = self._origins[status.id]
        conclusion = _CONCLUSIONS.get(status.state, status.state.upper())
        if not app:
            return {
                "__typename": "StatusContext",
                "id": f"SC_{status.id}",
                "context": status.name,
                "state": conclusion or "PENDING",
                "description": status.log or None,
                "targetUrl": None,
                "createdAt": time_of(status),
            }
        run = {"event": event, "workflow": {"id": f"W_{workflow}"}} if app == "github-actions" else None
        notes = ["The job has exceeded the maximum execution time of 15m0s"] * (status.state == "too_long")
        notes += ["The operation was canceled."] * (conclusion == "CANCELLED")
        return {
            "__typename": "CheckRun",
            "id": f"CR_{status.id}",
            "annotations": self._connection([{"message": note} for note in notes]),
            "databaseId": status.id,
            "name": status.name,
            "conclusion": conclusion,
            "title": None,
            "detailsUrl": self._page("actions/runs/1/job", status.id),
            "checkSuite": {"app": {"slug": app}, "workflowRun": run},
        }

    def _issue(self, number):
        if number in self.pull_requests:
            return self._pull(number)
        if not (issue := self.issues.get(number)):
            raise GraphError("NOT_FOUND", f"Could not resolve to an issue or pull request with the number of {number}.")
        user = _user(issue.author)
        return {
            "__typename": "Issue",
            "url": self._page("issues", number),
            "title": issue.title,
            "body": issue.text,
            "state": issue.state.upper(),
            "author": user and {"__typename": user["type"], "login": user["login"].removesuffix("[bot]")},
        }

    def _create(self, input):
        assert input["repositoryId"] == f"R_{self.project.path}"
        owner, _, branch = input["headRefName"].rpartition(":")
        if self.project.path.startswith(f"{owner}/") and "headRepositoryId" in input:
            raise GraphError("UNPROCESSABLE", "Head ref must be a branch")
        owned = [path for path in self.repositories if path.startswith(f"{owner}/")]
        source = input.get("headRepositoryId", "")[2:] or (owned[0] if owned else self.project.path)
        base, head = input["baseRefName"], self.branches(source).get(branch)
        if not head or base not in self._branches:
            raise GraphError("UNPROCESSABLE", "Base ref must be a branch" if head else "Head ref must be a branch")
        if head == self._branches[base]:
            raise GraphError("UNPROCESSABLE", f"No commits between {base} and {branch}")
        if any((p.state, p.source, p.branch, p.base) == ("open", source, branch, base) for p in self.pulls()):
            raise GraphError("UNPROCESSABLE", f"A pull request already exists for {source.split('/')[0]}:{branch}.")
        if len(input["title"]) > 256:
            raise GraphError("UNPROCESSABLE", "Title is too long (maximum is 256 characters)")
        if len(input["body"]) > 65536:
            raise GraphError("UNPROCESSABLE", "Body is too long (maximum is 65536 characters)")
        pull = self.open_pull(branch, base, input["title"], source=source, body=input["body"], draft=input["draft"])
        return {"pullRequest": self._pull(pull.number)}

    def _update(self, input):
        pull = self.pull_requests[int(input["pullRequestId"].removeprefix("PR_"))]
        if input["baseRefName"] not in self._branches:
            raise GraphError("UNPROCESSABLE", f"Proposed base branch '{input['baseRefName']}' was not found")
        pull.base = input["baseRefName"]
        return {"pullRequest": self._pull(pull.number)}

    # REST

    def _rest(self, request, path):
        if found := re.fullmatch(r"collaborators/([^/]+)/permission", path):
            if "me" not in self.writers:
                return _refusal(403, "Must have push access to view collaborator permission.")
            permission = "write" if unquote(found[1]) in self.writers else "read"
            return Answer(200, {"permission": permission, "role_name": permission})
        if found := re.fullmatch(r"(issues|pulls)/(\d+)/(comments|reviews)", path):
            if pull := self.pull_requests.get(int(found[2])):
                return self._paged(request, list(self._said(pull, f"{found[1]}/{found[3]}")))
        elif found := re.fullmatch(r"actions/jobs/(\d+)(/logs)?", path):
            log, start = self._log(int(found[1]))
            if not found[2]:
                return Answer(200, {"steps": [{"name": "Test", "conclusion": "failure", "started_at": start}]})
            elsewhere = {"Location": f"http://logs.localhost/{found[1]}?sig=signature"}
            return _refusal(410, "Gone") if log is None else Answer(302, b"", elsewhere)
        elif found := re.fullmatch(r"check-runs/(\d+)", path):
            return Answer(200, {"output": {"title": None, "summary": self._status(int(found[1])).log, "text": None}})
        return _refusal(404, "Not Found")

    def _said(self, pull, wanted):
        """A comment on a line has a review of its own, which has no text."""
        for one in pull.comments:
            # Everybody is a member of the organisation, which says nothing of the right to write.
            item = {"id": one.id, "user": _user(one.author), "body": one.text, "author_association": "MEMBER"}
            item["html_url"] = self._page("pull", f"{pull.number}#{one.id}")
            if wanted == "issues/comments" and not (one.verdict or one.path):
                yield item | {"created_at": time_of(one)}
            elif wanted == "pulls/reviews" and (one.verdict or one.path):
                submitted = {} if one.verdict == "pending" else {"submitted_at": time_of(one)}
                yield item | submitted | {"state": _review_state(one), "body": "" if one.path else one.text}
            elif wanted == "pulls/comments" and one.path:
                place = {
                    "path": one.path,
                    "line": one.line,
                    "side": "RIGHT",
                    "diff_hunk": f"@@ -0,0 +1 @@\n+{one.code}",
                }
                yield item | place | {"created_at": time_of(one), "pull_request_review_id": one.id}

    def _paged(self, request, items):
        size, page = min(int(request.query.get("per_page", 30)), self.page_size), int(request.query.get("page", 1))
        link = f'<http://{request.headers["Host"]}{request.path}?per_page={size}&page={page + 1}>; rel="next"'
        return Answer(200, items[(page - 1) * size : page * size], {"Link": link} if page * size < len(items) else {})

    def _status(self, number):
        return next(status for status in self.statuses if status.id == number)

    def _log(self, number):
        status = self._status(number)
        lines = [
            "##[group]Run make test",
            "\x1b[36;1mmake test\x1b[0m",
            "##[endgroup]",
            *status.log.splitlines(),
            "##[error]Process completed with exit code 1.",
            "Post job cleanup.",
            *["[command]/usr/bin/git config --local --unset-all core.sshCommand"] * 200,
            "Cleaning up orphan processes",
        ]
        log = "\ufeff" + "".join(f"{time_of(status)[:-1]}.1234567Z {line}\n" for line in lines)
        return self.whole_logs.get(number, (log, time_of(status)))


def _refusal(status, message):
    return Answer(
        status, {"message": message, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
    )


def _forbid():
    raise GraphError("FORBIDDEN", "Resource not accessible by personal access token")


def _user(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def _review_state(comment):
    return (comment.verdict or "commented").upper()
