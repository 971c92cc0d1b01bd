"""A mock of GitLab's REST and GraphQL APIs on loopback, for the real `glab`.

It follows GitLab's API documentation, and its source where that is silent. It was not compared with a real GitLab.
"""

import contextlib
import re
import time
from dataclasses import dataclass, field
from urllib.parse import unquote

from tests.support.forges.hosted import forge_program
from tests.support.forges.model import Answer, MockForge, time_of

TOKEN = "dummy-token-for-the-mock"
_USERS = {"me": 1, "colleague": 2, "stranger": 3, "reporter": 4}
_STATES = {"open": "opened", "merged": "merged", "closed": "closed", "locked": "locked"}
_JOB_STATES = {"pending": "RUNNING", "passed": "SUCCESS", "failed": "FAILED"}


@contextlib.contextmanager
def serve(mux):
    program = forge_program("glab")
    (mux.root / "glab-bin").mkdir()
    (mux.root / "glab-bin/glab").symlink_to(program)
    forge = MockGitLab(mux, "gitlab", "", "team/web/shop")
    with forge.listening() as (_, port):
        forge.project = type(forge.project)("gitlab", f"127.0.0.1:{port}", forge.project.path)
        forge.env = {"PATH": f"{mux.root / 'glab-bin'}:{mux.env['PATH']}", "GLAB_CONFIG_DIR": str(mux.root / "glab")}
        forge.log_in()
        yield forge


@dataclass
class Job:
    """`kind` is Build, Bridge, which starts the pipeline `child`, or External, which has no trace."""

    id: int
    name: str
    status: str
    trace: bytes = b""
    kind: str = "Build"
    allow_failure: bool = False
    description: str = ""
    child: "Pipeline | None" = None


@dataclass
class Pipeline:
    """A merged-results pipeline runs on a merge commit `sha`, and has the branch's commit as its `source_sha`."""

    id: int
    project: str
    sha: str
    source_sha: str | None = None
    is_child: bool = False
    yaml_errors: str | None = None
    jobs: list = field(default_factory=list)

    def latest(self):
        """A job is retried if a later one has its name."""
        return list({job.name: job for job in self.jobs}.values())

    def status(self):
        found = {job.status for job in self.latest() if not (job.allow_failure and job.status == "FAILED")}
        order = ("RUNNING", "MANUAL", "CANCELED", "FAILED")
        return "FAILED" if self.yaml_errors else next((each for each in order if each in found), "SUCCESS")


class MockGitLab(MockForge):
    subfolder = ""
    lazy_conflicts = False
    """GitLab works conflicts out only after a request for it. By default somebody else has made that request."""
    graphql_error = None

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.pipelines, self.quick_actions = [], []
        self.internal_notes, self.merge_methods, self.rechecked = set(), {}, set()
        self._project_ids = {}

    def log_in(self, **settings):
        settings = {"token": TOKEN, "api_protocol": "http", **settings}
        lines = [f"host: {self.project.host}", "check_update: false", "telemetry: false", "hosts:"]
        lines += [f"  {self.project.host}:", *(f"    {name}: {value}" for name, value in settings.items())]
        config = self._mux.root / "glab/config.yml"
        config.parent.mkdir(exist_ok=True)
        config.touch(0o600)
        config.write_text("\n".join(lines) + "\n")

    def next_number(self, of):
        return max(of, default=0) + 1

    # CI

    def add_pipeline(self, sha, project=None, **more):
        self.pipelines.append(Pipeline(next(self.ids), project or self.project.path, sha, **more))
        return self.pipelines[-1]

    def add_job(self, pipeline, name, status, trace=b"", **more):
        pipeline.jobs.append(Job(next(self.ids), name, status, trace, **more))
        return pipeline.jobs[-1]

    def set_status(self, commit, name, state, log=""):
        """The pipeline is in the project that has the branch."""
        with self.lock:
            source = next((pull.source for pull in self.pulls() if pull.head == commit), None)
            pipeline = self._pipeline_of(commit) or self.add_pipeline(commit, source)
            return self.add_job(pipeline, name, _JOB_STATES[state], log.encode())

    def _pipeline_of(self, commit):
        matching = [each for each in self.pipelines if commit in (each.sha, each.source_sha) and not each.is_child]
        return matching[-1] if matching else None

    # Requests

    def answer(self, request):
        path = request.path.removeprefix(f"{self.subfolder}/api/")
        if until := self.rate_limited_until:
            limits = {"RateLimit-Limit": 2000, "RateLimit-Remaining": 0, "RateLimit-Reset": int(until)}
            wait = {"Retry-After": max(0, int(until - time.time())), "Content-Type": "text/plain"}
            return Answer(429, b"Retry later\n", limits | wait)
        if self.login_expired or request.headers["Private-Token"] != TOKEN:
            rest = {"error": "invalid_token", "error_description": "Token is expired."}
            return Answer(401, {"errors": [{"message": "Invalid token"}]} if path == "graphql" else rest)
        if request.body and not request.headers.get("Content-Type", "").startswith("application/json"):
            return Answer(415, {"error": "The provided content-type is not supported."})
        if path == "graphql":
            return self._graphql(**request.json())
        if not (found := re.fullmatch(r"v4/projects/([^/]+)/?(.*)", path)):
            return Answer(404, {"error": "404 Not Found"})
        self.bare()
        named = unquote(found[1]).lower()
        if not (project := next((p for p in self.repositories if named in (p, str(self._id_of(p)))), None)):
            return _not_found("Project")
        return self._rest(request, project, found[2].split("/"))

    def _rest(self, request, project, route):
        is_target = project == self.project.path
        pipelines = [each for each in self.pipelines if each.project == project]
        match request.method, *route:
            case "GET", "":
                return Answer(200, {"id": self._id_of(project), "path_with_namespace": project})
            case "GET", "merge_requests":
                return self._page(request, self._listed(request.query) if is_target else [])
            case "POST", "merge_requests":
                return self._open(project, request.json())
            case method, "merge_requests", number, *rest if is_target and int(number) in self.pull_requests:
                pull = self.pull_requests[int(number)]
                if rest == ["discussions"]:
                    return self._page(request, self._discussions(pull))
                if method == "PUT":
                    pull.base = request.json()["target_branch"]
                return Answer(200, self._merge_request(pull))
            case "GET", "members", "all":
                levels = {"reporter": 20} | dict.fromkeys(self.writers, 30)
                wanted = request.query["user_ids"].split(",")
                members = [_user(name) | {"access_level": level} for name, level in levels.items()]
                return self._page(request, [member for member in members if str(member["id"]) in wanted])
            case "GET", "issues", number if is_target and (issue := self.issues.get(int(number))):
                return Answer(
                    200,
                    {"iid": issue.number, "title": issue.title, "description": issue.text or None}
                    | {"state": _STATES[issue.state], "author": _user(issue.author)}
                    | {"web_url": self._web(project, f"issues/{number}")},
                )
            case "GET", "jobs", number, "trace":
                for job in (job for pipeline in pipelines for job in pipeline.jobs):
                    if (job.id, job.kind) == (int(number), "Build"):
                        return Answer(200, job.trace, {"Content-Type": "text/plain"})
            case "GET", "pipelines", number:
                for pipeline in pipelines:
                    if pipeline.id == int(number):
                        return Answer(200, {"id": pipeline.id, "yaml_errors": pipeline.yaml_errors})
        return Answer(404, {"message": "404 Not found"})

    def _page(self, request, items):
        page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 20)), self.page_size)
        headers = {"X-Page": page, "X-Per-Page": size, "X-Next-Page": page + 1 if page * size < len(items) else ""}
        return Answer(200, items[(page - 1) * size : page * size], headers)

    def _id_of(self, project):
        return self._project_ids.setdefault(project, 70 + len(self._project_ids))

    def _web(self, project, page):
        return f"http://{self.project.host}{self.subfolder}/{project}/-/{page}"

    # Merge requests

    def _listed(self, query):
        pulls = [pull for pull in self.pull_requests.values() if query.get("source_branch", pull.branch) == pull.branch]
        if "iids" in query:
            pulls = [pull for pull in pulls if str(pull.number) in query["iids"].split(",")]
        if query.get("with_merge_status_recheck") == "true":
            self.rechecked.update((pull.number, pull.head) for pull in pulls)
        return [self._merge_request(pull) for pull in reversed(pulls)]

    def _open(self, source, fields):
        """With no `target_project_id` a merge request stays in the project at which it is made."""
        branch, base, title = fields["source_branch"], fields["target_branch"], fields["title"]
        if fields.get("target_project_id", self._id_of(source)) != self._id_of(self.project.path):
            return Answer(422, {"message": ["The mock has merge requests only in its first project"]})
        if branch not in self.branches(source):
            return Answer(400, {"message": {"source_branch": ["does not exist"]}})
        if len(title) > 255:
            return Answer(400, {"message": {"title": ["is too long (maximum is 255 characters)"]}})
        for pull in self.pull_requests.values():
            if (pull.state, pull.source, pull.branch, pull.base) == ("open", source, branch, base):
                cause = f"Another open merge request already exists for this source branch: !{pull.number}"
                return Answer(409, {"message": [cause]})
        action = re.compile(r"^/(merge|approve|close|label|target_branch)(?: .*)?$\n?", re.I | re.M)
        body = fields.get("description", "").replace("\r", "")
        self.quick_actions += action.findall(body)
        draft = re.match(r"(?:draft:|\[draft\]|\(draft\))\s*", title, re.I)
        title = title[draft.end() :] if draft else title
        pull = self.open_pull(branch, base, title, source=source, body=action.sub("", body).strip(), draft=bool(draft))
        return Answer(201, self._merge_request(pull))

    def _merge_request(self, pull):
        """`merge_methods` has merge, which is the default, squash with a fast-forward, or fast-forward."""
        method = self.merge_methods.get(pull.number, "merge")
        return {
            "iid": pull.number,
            "web_url": self._web(self.project.path, f"merge_requests/{pull.number}"),
            "state": _STATES[pull.state],
            "sha": pull.head,
            "draft": pull.draft,
            "target_branch": pull.base,
            "source_project_id": self._id_of(pull.source),
            "merge_commit_sha": pull.merge_commit if method == "merge" else None,
            "squash_commit_sha": pull.merge_commit if method == "squash" else None,
        }

    def _discussions(self, pull):
        """A review's text is an ordinary note, and its verdict a system note. Notes on one line share a discussion."""
        threads = {}
        for comment in pull.comments:
            note = {"id": comment.id, "author": _user(comment.author), "created_at": time_of(comment), "system": False}
            note |= {"body": comment.text, "internal": comment.id in self.internal_notes}
            if comment.path:
                note["position"] = {"old_path": comment.path, "new_path": comment.path, "new_line": comment.line}
            if comment.text and comment.verdict != "approved":
                threads.setdefault((comment.path, comment.line) if comment.path else comment.id, []).append(note)
            if said := {"approved": "approved this merge request", "changes_requested": "requested changes"}.get(
                comment.verdict
            ):
                threads[-comment.id] = [note | {"id": comment.id + 10**6, "system": True, "body": said}]
        return [{"id": f"{notes[0]['id']:040x}", "notes": notes} for notes in threads.values()]

    # GraphQL

    def _graphql(self, query, variables):
        if self.graphql_error:
            return Answer(200, {"errors": [{"message": self.graphql_error}]})
        path = variables["path"]
        pipelines = {str(each.id): each for each in self.pipelines if each.project == path}
        project = {
            "mergeRequests": lambda iids, first: self._nodes(iids, min(int(first), 100)),
            "pipeline": lambda iid: self._pipeline_node(pipelines.get(iid)),
        }
        root = {"project": lambda **given: project if given["fullPath"] in self.repositories else None}
        return Answer(200, {"data": _select(root, _parse(query, variables))})

    def _nodes(self, numbers, most):
        branches = self.branches()
        pulls = [pull for pull in reversed(self.pull_requests.values()) if str(pull.number) in numbers]
        return {"nodes": [self._node(pull, branches) for pull in pulls[:most]]}

    def _node(self, pull, branches):
        """Unlike REST's `head_pipeline`, `headPipeline` is null while the latest pipeline is an earlier commit's."""
        rest = self._merge_request(pull)
        verdicts = {each.author: each.verdict for each in pull.comments if each.verdict not in (None, "commented")}
        states = [{"approved": "APPROVED", "changes_requested": "REQUESTED_CHANGES"}[v] for v in verdicts.values()]
        notes = sorted((n for each in self._discussions(pull) for n in each["notes"]), key=lambda n: n["created_at"])
        merge_status = "CANNOT_BE_MERGED" if self.conflicts(pull, branches) else "CAN_BE_MERGED"
        is_checked = not self.lazy_conflicts or (pull.number, pull.head) in self.rechecked
        return {
            "iid": str(pull.number),
            "webUrl": rest["web_url"],
            "state": rest["state"],
            "diffHeadSha": pull.head,
            "targetBranch": pull.base,
            "draft": pull.draft,
            "mergeStatusEnum": merge_status if is_checked else "UNCHECKED",
            "mergeCommitSha": rest["merge_commit_sha"],
            "userNotesCount": sum(not note["system"] for note in notes),
            "notes": lambda last: {"nodes": [{"id": f"gid://gitlab/Note/{n['id']}"} for n in notes[-int(last) :]]},
            "approved": True,  # so it is where no rule requires an approval
            "approvedBy": {"nodes": [{"id": "gid://gitlab/User/2"}] * states.count("APPROVED")},
            "reviewers": {"nodes": [{"mergeRequestInteraction": {"reviewState": state}} for state in states]},
            "headPipeline": self._pipeline_node(self._pipeline_of(pull.head)),
        }

    def _pipeline_node(self, pipeline):
        def jobs(statuses, retried=None):
            listed = pipeline.latest() if retried == "false" else pipeline.jobs
            return {"nodes": [self._job_node(pipeline, job) for job in reversed(listed) if job.status in statuses]}

        return pipeline and {
            "id": f"gid://gitlab/Ci::Pipeline/{pipeline.id}",
            "iid": str(pipeline.id),
            "status": pipeline.status(),
            "path": f"{self.subfolder}/{pipeline.project}/-/pipelines/{pipeline.id}",
            "updatedAt": time_of([pipeline, *pipeline.jobs][-1]),
            "project": {"fullPath": pipeline.project},
            "jobs": jobs,
        }

    def _job_node(self, pipeline, job):
        is_external = job.kind == "External"
        page = "https://ci.example/7" if is_external else f"{self.subfolder}/{pipeline.project}/-/jobs/{job.id}"
        return {
            "id": f"gid://gitlab/{'GenericCommitStatus' if is_external else f'Ci::{job.kind}'}/{job.id}",
            "name": job.name,
            "allowFailure": job.allow_failure,
            "detailedStatus": {"label": job.description or job.status.lower(), "detailsPath": page},
            "downstreamPipeline": self._pipeline_node(job.child),
        }


def _user(name):
    return {"id": _USERS.setdefault(name, len(_USERS) + 1), "username": name, "state": "active"}


def _not_found(what):
    return Answer(404, {"message": f"404 {what} Not Found"})


def _parse(query, variables):
    """The query's fields, each as its name, its arguments and its own fields. It knows no aliases or fragments."""
    fields, outer = [], []
    for name, given, brace in re.findall(r"(\w+)(?:\(([^)]*)\))?|([{}])", query[query.index("{") + 1 :]):
        if name:
            pairs = re.findall(r"(\w+): *(\$?)([^,]+)", given)
            fields.append((name, {key: variables[value] if dollar else value for key, dollar, value in pairs}, []))
        elif brace == "{":
            outer.append(fields)
            fields = fields[-1][2]
        elif outer:
            fields = outer.pop()
    return fields


def _select(value, fields):
    """Only the fields that were asked for. One that the mock does not have is an error."""
    if isinstance(value, list):
        return [_select(each, fields) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _select(value[name](**given) if callable(value[name]) else value[name], own)
        for name, given, own in fields
    }
