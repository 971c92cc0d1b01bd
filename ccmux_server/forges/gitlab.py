"""GitLab, on gitlab.com or self-hosted, through the user's `glab`.

Merge requests are followed with GraphQL, which reads a hundred with their pipelines in one request. All else is REST.
"""

import contextlib
from collections.abc import Collection, Mapping
from typing import Literal
from urllib.parse import quote, urljoin

import trio

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.wire.pull_requests import ForgeComment, Issue
from ccmux_server.forges import gitlab_shapes as shapes
from ccmux_server.forges.forge import (
    MAX_COMMENTS,
    MAX_LOG_CHARACTERS,
    FailedCheck,
    Forge,
    ForgeProject,
    NewPull,
    PullState,
)
from ccmux_server.forges.gitlab_api import PAGE_SIZE, GitLabApi, Withheld
from ccmux_server.forges.gitlab_logins import logged_in_project
from ccmux_server.forges.gitlab_text import failure_in, without_quick_actions

_DEVELOPER = 30
_MAX_TITLE_CHARACTERS = 255
_MAX_PIPELINE_DEPTH = 3
_MAX_REMEMBERED_PIPELINES = 500
# A merge request is locked while it is being merged, and is open again if that fails.
_STATES: dict[shapes.State, Literal["open", "merged", "closed"]] = {
    "opened": "open",
    "locked": "open",
    "merged": "merged",
    "closed": "closed",
}
# Any other pipeline is pending. One that was cancelled, or that waits for a person, has not passed, and no change would
# mend it.
_CHECKS: dict[str, Literal["none", "pending", "passed"]] = {"SUCCESS": "passed", "SKIPPED": "none"}


class GitLab(Forge):
    TEMPLATES = (".gitlab/merge_request_templates/default.md",)

    def __init__(self, project: ForgeProject, env: Mapping[str, str]) -> None:
        super().__init__(project, env)
        self._api = GitLabApi(project.host, env)
        self._projects: dict[str, shapes.RestProject] = {}
        self._children: dict[shapes.ChildPipeline, shapes.Pipeline | None] = {}

    @classmethod
    async def with_login(cls, host: str, path: str, env: Mapping[str, str]) -> ForgeProject | None:
        return await trio.to_thread.run_sync(logged_in_project, host, path, env)

    async def find(self, source: ForgeProject, branch: str) -> PullState | None:
        source_id = (await self._about(source)).id
        path, query = f"{await self._rest()}/merge_requests", {"source_branch": branch, "state": "all"}
        listed = await self._api.get_all("list merge requests", path, list[shapes.MergeRequest], **query)
        if not (own := [each for each in listed if each.source_project_id == source_id]):
            return None
        best = max(own, key=lambda each: (_STATES[each.state] == "open", each.iid))
        return (await self.look([best.iid])).get(best.iid) or _plain_state(best)

    async def open(self, new: NewPull) -> PullState:
        opened = await self._api.send(
            "open a merge request",
            "POST",
            f"projects/{(await self._about(new.source)).id}/merge_requests",
            shapes.MergeRequest,
            target_project_id=(await self._about(self.project)).id,
            source_branch=new.branch,
            target_branch=new.base,
            title=one_line(f"Draft: {new.title}" if new.draft else new.title, _MAX_TITLE_CHARACTERS),
            description=without_quick_actions(new.body),
        )
        return _plain_state(opened)

    async def retarget(self, number: int, base: str) -> None:
        path = f"{await self._rest()}/merge_requests/{number}"
        await self._api.send(f"change the target of !{number}", "PUT", path, shapes.MergeRequest, target_branch=base)

    async def look(self, numbers: Collection[int]) -> dict[int, PullState]:
        states: dict[int, PullState] = {}
        for some in _in_pages(numbers):
            nodes = await self._merge_requests(some)
            await self._ask_for_conflicts(nodes)
            states |= {int(node.iid): await self._state_of(node) for node in nodes}
        return states

    async def log(self, check: FailedCheck) -> str:
        """An external status and a job that starts a pipeline have no trace."""
        with contextlib.suppress(Withheld):
            if check.id.split("/")[-2] == "pipelines":
                pipeline = await self._api.get("read a pipeline", f"projects/{check.id}", shapes.PipelineErrors)
                return (pipeline.yaml_errors or "")[-MAX_LOG_CHARACTERS:]
            trace = await self._api.download("read a job's log", f"projects/{check.id}/trace")
            return await trio.to_thread.run_sync(failure_in, trace)
        return ""

    async def comments(self, number: int) -> list[ForgeComment]:
        """An internal note is left out, since an agent could repeat it in a commit that outsiders can read."""
        what, path = f"read the comments of !{number}", f"{await self._rest()}/merge_requests/{number}"
        discussions = await self._api.get_all(what, f"{path}/discussions", list[shapes.Discussion])
        notes = {note.id: note for each in discussions for note in each.notes if not (note.system or note.internal)}
        if len(notes) > MAX_COMMENTS:
            raise CcmuxError(f"cannot {what}: there are more than {MAX_COMMENTS}, which is all that ccmux reads")
        if not notes:
            return []
        url = (await self._api.get(what, path, shapes.MergeRequest)).web_url
        writers = await self._writers_among({note.author.id for note in notes.values()})
        return [
            ForgeComment(
                id=str(note.id),
                author=note.author.username,
                may_write=note.author.id in writers,
                text=note.body,
                url=f"{url}#note_{note.id}",
                path=note.position.new_path if note.position else None,
                line=note.position.new_line if note.position else None,
            )
            for _, note in sorted(notes.items())
        ]

    async def issue(self, number: int) -> Issue:
        found = await self._api.get(f"read issue #{number}", f"{await self._rest()}/issues/{number}", shapes.RestIssue)
        return Issue(
            number=number,
            url=found.web_url,
            title=found.title,
            text=found.description or "",
            author=found.author.username,
            may_write=found.author.id in await self._writers_among([found.author.id]),
            is_open=found.state == "opened",
        )

    async def _about(self, project: ForgeProject) -> shapes.RestProject:
        """A remote may have a project's old path, which GitLab follows only for a GET of the REST API."""
        if project.path not in self._projects:
            what = f"read the project {project.path} with the login of `glab`"
            self._projects[project.path] = await self._api.get(
                what, f"projects/{_quoted(project.path)}", shapes.RestProject
            )
        return self._projects[project.path]

    async def _rest(self) -> str:
        return f"projects/{(await self._about(self.project)).id}"

    async def _writers_among(self, users: Collection[int]) -> set[int]:
        """Asks every time, since the right can be taken away. `members/all` includes those who have it from a group."""
        members: list[shapes.Member] = []
        path = f"{await self._rest()}/members/all"
        with contextlib.suppress(Withheld):
            for some in _in_pages(users):
                members += await self._api.get_all("list members", path, list[shapes.Member], user_ids=",".join(some))
        active = (member for member in members if member.state == member.membership_state == "active")
        return {member.id for member in active if member.access_level >= _DEVELOPER}

    async def _merge_requests(self, numbers: list[str]) -> list[shapes.MergeRequestNode]:
        """A project that cannot be seen is an error, so that its merge requests are not taken to be deleted."""
        what = f"read the merge requests of {self.project.path}"
        for _ in range(2):  # the project may have moved since its path was read
            path = (await self._about(self.project)).path_with_namespace
            found = await self._api.query(what, shapes.MERGE_REQUESTS_QUERY, path=path, iids=numbers)
            if found and found.merge_requests:
                return found.merge_requests.nodes
            self._projects.pop(self.project.path, None)
        raise CcmuxError(f"cannot {what}: {self.project.host} does not show them to the login of `glab`")

    async def _ask_for_conflicts(self, nodes: list[shapes.MergeRequestNode]) -> None:
        """After a push, GitLab may not work out conflicts until it is asked. A later look sees them."""
        unknown = ("UNCHECKED", "CANNOT_BE_MERGED_RECHECK")
        if numbers := [node.iid for node in nodes if node.state == "opened" and node.merge_status_enum in unknown]:
            query = {"iids": ",".join(numbers), "with_merge_status_recheck": "true", "per_page": PAGE_SIZE}
            await self._api.get("list merge requests", f"{await self._rest()}/merge_requests", list, **query)

    async def _state_of(self, node: shapes.MergeRequestNode) -> PullState:
        pipeline, review = node.head_pipeline, _review_of(node)
        failed = await self._failures_in(pipeline, node.web_url) if pipeline else ()
        # The count alone stays the same when one note is deleted and another is added.
        latest = [note.id for note in node.notes.nodes if note]
        return PullState(
            number=int(node.iid),
            url=node.web_url,
            state=_STATES[node.state],
            head=node.diff_head_sha or "",
            base=node.target_branch,
            draft=node.draft,
            checks="failed" if failed else _CHECKS.get(pipeline.status, "pending") if pipeline else "none",
            failed=failed,
            review=review,
            conflicts=node.state == "opened" and node.merge_status_enum == "CANNOT_BE_MERGED",
            merge_commit=await self._merge_commit(node) if node.state == "merged" else None,
            activity=" ".join((str(node.user_notes_count), review, *latest)),
        )

    async def _merge_commit(self, node: shapes.MergeRequestNode) -> str | None:
        """A fast-forward makes no merge commit. The target then has the squashed commit, or else the head."""
        if node.merge_commit_sha:
            return node.merge_commit_sha
        path = f"{await self._rest()}/merge_requests/{node.iid}"
        merged = await self._api.get(f"read !{node.iid}", path, shapes.MergeRequest)
        return merged.squash_commit_sha or merged.sha

    async def _failures_in(self, pipeline: shapes.Pipeline, site: str, depth: int = 1) -> tuple[FailedCheck, ...]:
        """A check's id names its project, which may be a fork. `site` is the URL of any page of this GitLab."""
        project = _quoted(pipeline.project.full_path)
        failed: list[FailedCheck] = []
        for job in pipeline.jobs.nodes if pipeline.jobs else ():
            if job.allow_failure:
                continue
            below = job.downstream_pipeline if depth < _MAX_PIPELINE_DEPTH else None
            if (
                below
                and (child := await self._child(below))
                and (found := await self._failures_in(child, site, depth + 1))
            ):
                failed += found
                continue
            label, page = job.detailed_status.label or "", job.detailed_status.details_path or pipeline.path
            url = urljoin(site, page) if page.startswith("/") else page
            failed.append(FailedCheck(f"{project}/jobs/{_number_in(job.id)}", job.name, url, label))
        if pipeline.status == "FAILED" and not failed:  # its config is wrong, or the user may not see its jobs
            address = f"{project}/pipelines/{_number_in(pipeline.id)}"
            failed.append(FailedCheck(address, "pipeline", urljoin(site, pipeline.path)))
        return tuple(failed)

    async def _child(self, child: shapes.ChildPipeline) -> shapes.Pipeline | None:
        """It is read again only when it has changed."""
        if child not in self._children:
            path = child.project.full_path
            found = await self._api.query("read a child pipeline", shapes.PIPELINE_QUERY, path=path, iid=child.iid)
            if len(self._children) >= _MAX_REMEMBERED_PIPELINES:
                self._children.clear()
            self._children[child] = found.pipeline if found else None
        return self._children[child]


def _plain_state(found: shapes.MergeRequest) -> PullState:
    """The state without checks and reviews."""
    state, head = _STATES[found.state], found.sha or ""
    return PullState(
        number=found.iid, url=found.web_url, state=state, head=head, base=found.target_branch, draft=found.draft
    )


def _review_of(node: shapes.MergeRequestNode) -> Literal["none", "approved", "changes_requested"]:
    reviews = (reviewer.merge_request_interaction for reviewer in (node.reviewers.nodes if node.reviewers else ()))
    if any(review and review.review_state == "REQUESTED_CHANGES" for review in reviews):
        return "changes_requested"
    return "approved" if node.approved and node.approved_by and node.approved_by.nodes else "none"


def _in_pages(numbers: Collection[int]) -> list[list[str]]:
    texts = [str(number) for number in sorted(set(numbers))]
    return [texts[start : start + PAGE_SIZE] for start in range(0, len(texts), PAGE_SIZE)]


def _number_in(global_id: str) -> str:
    return global_id.rpartition("/")[2]


def _quoted(path: str) -> str:
    return quote(path, safe="")


FORGE = GitLab
