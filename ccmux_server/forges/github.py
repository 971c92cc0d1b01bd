"""GitHub and GitHub Enterprise, through the user's `gh`.

Pull requests are read and changed with GraphQL, which reads many in one request and follows a renamed repository.
Comments, permissions and logs come from the REST API, which has an hourly limit of its own.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal
from urllib.parse import quote

import trio

from ccmux.errors import CcmuxError
from ccmux.wire.pull_requests import ForgeComment, Issue
from ccmux_server.forges.forge import (
    MAX_COMMENTS,
    MAX_LOG_CHARACTERS,
    FailedCheck,
    Forge,
    ForgeProject,
    NewPull,
    PullState,
)
from ccmux_server.forges.github_api import GitHubApi, gh_environment
from ccmux_server.forges.github_checks import CHECKS_FRAGMENT, failure_in, judge_checks, latest_runs, mark_timed_out
from ccmux_server.forges.tool import run_tool

# So many cost one point of the hourly limit. More would risk the ten seconds that GitHub gives a query.
_PULLS_PER_QUERY = 25
_MAX_PAGES = 30
_CODE_LINES = 4
_DELETED_ACCOUNT = "ghost"

# Each comment on a line belongs to a review. One that is not submitted is left out, so that submitting it is a change.
_PULL_FRAGMENTS = (
    """
fragment pull on PullRequest {
  number url state isDraft headRefOid baseRefName mergeable mergeCommit { oid } reviewDecision
  latestOpinionatedReviews(last: 100, writersOnly: true) { nodes { state } }
  comments(last: 1) { totalCount nodes { id } }
  reviews(last: 1, states: [APPROVED, CHANGES_REQUESTED, COMMENTED, DISMISSED]) { totalCount nodes { id } }
  commits(last: 1) { nodes { commit { oid statusCheckRollup { contexts(first: 100) { ...checks } } } } }
}"""
    + CHECKS_FRAGMENT
)
_BOTH_REPOSITORIES = """
query($owner: String!, $name: String!, $sourceOwner: String!, $sourceName: String!) {
  repository(owner: $owner, name: $name) { id owner { login } }
  source: repository(owner: $sourceOwner, name: $sourceName) { id owner { login } }
}"""
_FROM_BRANCH = """
query($owner: String!, $name: String!, $sourceOwner: String!, $sourceName: String!, $branch: String!, $after: String) {
  source: repository(owner: $sourceOwner, name: $sourceName) { id }
  repository(owner: $owner, name: $name) {
    pullRequests(headRefName: $branch, first: 100, after: $after, orderBy: {field: CREATED_AT, direction: DESC}) {
      pageInfo { hasNextPage endCursor }
      nodes { number state headRepository { id } }
    }
  }
}"""
_OPEN = "mutation($input: CreatePullRequestInput!) { createPullRequest(input: $input) { pullRequest { ...pull } } }"
_UPDATE = "mutation($input: UpdatePullRequestInput!) { updatePullRequest(input: $input) { pullRequest { number } } }"


class GitHub(Forge):
    TEMPLATES = tuple(
        f"{folder}pull_request_template{ending}"
        for folder in (".github/", "", "docs/")
        for ending in (".md", ".txt", "")
    )

    def __init__(self, project: ForgeProject, env: Mapping[str, str]) -> None:
        super().__init__(project, env)
        self._api = GitHubApi(project.host, env)
        self._owner, _, self._name = project.path.partition("/")
        self._rest = f"repos/{project.path}"

    @classmethod
    async def with_login(cls, host: str, path: str, env: Mapping[str, str]) -> ForgeProject | None:
        """`gh auth token` would not do: it gives `GH_ENTERPRISE_TOKEN` for any host, which would then be sent there."""
        if path.count("/") != 1:
            return None
        if env.get("GH_HOST", "").lower() != host:
            done = await run_tool("gh", host, gh_environment(host, env), "config", "get", "user", "--host", host)
            if done.code or not done.stdout.strip():
                return None
        return ForgeProject("github", host, path)

    async def find(self, source: ForgeProject, branch: str) -> PullState | None:
        own: list[Any] = []
        after = None
        for _ in range(_MAX_PAGES):
            data = await self._api.query(_FROM_BRANCH, **self._names(source), branch=branch, after=after)
            page = data["repository"]["pullRequests"]
            own += [node for node in page["nodes"] if node and node["headRepository"] == data["source"]]
            if not page["pageInfo"]["hasNextPage"] or any(node["state"] == "OPEN" for node in own):
                break
            after = page["pageInfo"]["endCursor"]
        if not own:
            return None
        number = min(own, key=lambda node: node["state"] != "OPEN")["number"]
        return (await self.look([number])).get(number)

    async def open(self, new: NewPull) -> PullState:
        data = await self._api.query(_BOTH_REPOSITORIES, **self._names(new.source))
        target, source = data["repository"], data["source"]
        wanted = {"repositoryId": target["id"], "baseRefName": new.base, "headRefName": new.branch}
        if source["id"] != target["id"]:
            wanted["headRepositoryId"] = source["id"]
        if source["owner"] != target["owner"]:  # GitHub refuses this form for a fork in the project's own organisation
            wanted["headRefName"] = f"{source['owner']['login']}:{new.branch}"
        wanted |= {"title": new.title, "body": new.body, "draft": new.draft}
        opened = await self._api.query(_OPEN + _PULL_FRAGMENTS, input=wanted)
        return (await self._states([opened["createPullRequest"]["pullRequest"]]))[0]

    async def retarget(self, number: int, base: str) -> None:
        if not (pull := (await self._in_repository(f"pullRequest(number: {number}) {{ id }}"))["pullRequest"]):
            raise CcmuxError(f"{self.project.path} has no pull request #{number}")
        await self._api.query(_UPDATE, input={"pullRequestId": pull["id"], "baseRefName": base})

    async def look(self, numbers: Collection[int]) -> dict[int, PullState]:
        wanted = sorted(set(numbers))
        states = []
        for start in range(0, len(wanted), _PULLS_PER_QUERY):
            fields = (f"p{n}: pullRequest(number: {n}) {{ ...pull }}" for n in wanted[start : start + _PULLS_PER_QUERY])
            found = await self._in_repository(" ".join(fields), _PULL_FRAGMENTS)
            states += await self._states([pull for pull in found.values() if pull])
        return {state.number: state for state in states}

    async def log(self, check: FailedCheck) -> str:
        kind, _, number = check.id.partition(":")
        if kind == "run":
            output = (await self._api.get(f"{self._rest}/check-runs/{number}") or {}).get("output", {})
            return "\n\n".join(filter(None, (output.get("summary"), output.get("text"))))[-MAX_LOG_CHARACTERS:]
        if kind != "job" or not (job := await self._api.get(f"{self._rest}/actions/jobs/{number}")):
            return ""
        failed = (step for step in job.get("steps", ()) if step["conclusion"] in ("failure", "cancelled"))
        start = next((step["started_at"] for step in failed), None)
        download = await self._api.download(f"{self._rest}/actions/jobs/{number}/logs")
        return await trio.to_thread.run_sync(failure_in, download, start or "")

    async def comments(self, number: int) -> list[ForgeComment]:
        conversation = await self._api.get_pages(f"{self._rest}/issues/{number}/comments", MAX_COMMENTS)
        on_lines = await self._api.get_pages(f"{self._rest}/pulls/{number}/comments", MAX_COMMENTS)
        reviews = await self._api.get_pages(f"{self._rest}/pulls/{number}/reviews", MAX_COMMENTS)
        if max(len(conversation), len(on_lines), len(reviews)) > MAX_COMMENTS:
            raise CcmuxError(
                f"pull request #{number} has more than {MAX_COMMENTS} comments, which is all that ccmux reads"
            )
        submitted = {None, *(review["id"] for review in reviews if review["state"] != "PENDING")}
        said = [
            *(("comment", item) for item in conversation),
            *(("review", item) for item in reviews if item["state"] in ("CHANGES_REQUESTED", "COMMENTED")),
            *(("line", item) for item in on_lines if item["pull_request_review_id"] in submitted),
        ]
        said.sort(key=lambda pair: pair[1].get("submitted_at") or pair[1]["created_at"])
        writers: dict[str, bool] = {}
        found = {}
        for kind, item in said:
            if not (item.get("body") or "").strip():
                continue
            user = item["user"] or {"login": _DELETED_ACCOUNT, "type": "User"}
            if (author := user["login"]) not in writers:
                writers[author] = await self._may_write(author, user["type"])
            found[kind, item["id"]] = ForgeComment(
                id=f"{kind}-{item['id']}",
                author=author,
                may_write=writers[author],
                text=item["body"],
                url=item["html_url"],
                path=item.get("path"),
                # `line` is null once the line has changed. For a removed line it counts in the base's file.
                line=item.get("line") if item.get("side") != "LEFT" else None,
                code=_code_of(item),
            )
        return list(found.values())

    async def issue(self, number: int) -> Issue:
        fields = "__typename ... on Issue { url title body state author { __typename login } }"
        found = (await self._in_repository(f"found: issueOrPullRequest(number: {number}) {{ {fields} }}"))["found"]
        if not found:
            raise CcmuxError(f"{self.project.path} has no issue #{number}")
        if found["__typename"] != "Issue":
            raise CcmuxError(f"#{number} of {self.project.path} is a pull request, not an issue")
        author = found["author"] or {"login": _DELETED_ACCOUNT, "__typename": "User"}
        return Issue(
            number=number,
            url=found["url"],
            title=found["title"],
            text=found["body"],
            author=author["login"],
            may_write=await self._may_write(author["login"], author["__typename"]),
            is_open=found["state"] == "OPEN",
        )

    async def _may_write(self, login: str, account_type: str) -> bool:
        """Asks every time, since the right can be taken away. GitHub answers only a user who may write.

        A comment's `author_association` would not do: a member or a collaborator may have only the right to read. A bot
        repeats what others have written, and in GraphQL its name may be that of a person.
        """
        if account_type not in ("User", "EnterpriseUserAccount") or login == _DELETED_ACCOUNT:
            return False
        found = await self._api.get(f"{self._rest}/collaborators/{quote(login, safe='')}/permission")
        return bool(found) and found["permission"] in ("admin", "write")

    def _names(self, source: ForgeProject) -> dict[str, str]:
        source_owner, _, source_name = source.path.partition("/")
        return {"owner": self._owner, "name": self._name, "sourceOwner": source_owner, "sourceName": source_name}

    async def _in_repository(self, fields: str, fragments: str = "", **texts: str | None) -> Any:
        declared = "".join(f", ${name}: String" for name in texts)
        repository = f"repository(owner: $owner, name: $name) {{ {fields} }}"
        query = f"query($owner: String!, $name: String!{declared}) {{ {repository} }}"
        return (await self._api.query(query + fragments, owner=self._owner, name=self._name, **texts))["repository"]

    async def _states(self, pulls: list[Any]) -> list[PullState]:
        """Reads the checks that the first query has left out, for all of the pull requests together."""
        checks: dict[str, list[Any]] = {pull["headRefOid"]: [] for pull in pulls}
        # The last commit in a pull request's list is not always its head, as just after a push.
        unread: dict[str, str | None] = dict.fromkeys(checks)

        def add_page(commit: Any) -> None:
            if commit and commit["oid"] in unread:
                page = (commit["statusCheckRollup"] or {}).get("contexts")
                checks[commit["oid"]] += page["nodes"] if page else []
                if page and page["pageInfo"]["hasNextPage"]:
                    unread[commit["oid"]] = page["pageInfo"]["endCursor"]
                else:
                    del unread[commit["oid"]]

        for pull in pulls:
            for node in filter(None, pull["commits"]["nodes"]):
                add_page(node["commit"])
        for _ in range(_MAX_PAGES):
            if not unread:
                break
            fields = (
                f'c{oid}: object(oid: "{oid}") {{ ... on Commit {{ oid statusCheckRollup {{'
                f" contexts(first: 100, after: $after{oid}) {{ ...checks }} }} }} }}"
                for oid in unread
            )
            cursors = {f"after{oid}": after for oid, after in unread.items()}
            for alias, commit in (await self._in_repository(" ".join(fields), CHECKS_FRAGMENT, **cursors)).items():
                add_page(commit or {"oid": alias[1:], "statusCheckRollup": None})
        latest = {oid: latest_runs(nodes) for oid, nodes in checks.items()}
        undecided = [runs for runs in latest.values() if judge_checks(runs)[0] == "pending"]
        await mark_timed_out(self._api, (run for runs in undecided for run in runs))
        return [_state_of(pull, latest[pull["headRefOid"]], pull["headRefOid"] not in unread) for pull in pulls]


def _state_of(pull: Any, runs: list[Any], has_all_checks: bool) -> PullState:
    checks, failed = judge_checks(runs)
    lists = pull["comments"], pull["reviews"]
    return PullState(
        number=pull["number"],
        url=pull["url"],
        state=pull["state"].lower(),
        head=pull["headRefOid"],
        base=pull["baseRefName"],
        draft=pull["isDraft"],
        checks=checks if failed or has_all_checks else "pending",
        failed=failed,
        review=_review_of(pull),
        conflicts=pull["state"] == "OPEN" and pull["mergeable"] == "CONFLICTING",
        merge_commit=(pull["mergeCommit"] or {}).get("oid"),
        activity=" ".join(f"{one['totalCount']}:{node['id']}" for one in lists for node in one["nodes"] if node),
    )


def _review_of(pull: Any) -> Literal["none", "approved", "changes_requested"]:
    """GitHub makes no decision where the base requires no review. The latest word of each writer then counts."""
    opinions = {node["state"] for node in (pull["latestOpinionatedReviews"] or {}).get("nodes", ()) if node}
    decision = pull["reviewDecision"]
    if decision == "CHANGES_REQUESTED" or "CHANGES_REQUESTED" in opinions:
        return "changes_requested"
    return "approved" if decision == "APPROVED" or (not decision and "APPROVED" in opinions) else "none"


def _code_of(comment: Any) -> str:
    """The end of the comment's part of the diff, whose last line is the one that the comment is about."""
    lines = [line for line in (comment.get("diff_hunk") or "").split("\n") if not line.startswith("@@")]
    return "\n".join(lines[-_CODE_LINES:])


FORGE = GitHub
