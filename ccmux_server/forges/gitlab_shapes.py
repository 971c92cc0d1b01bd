"""What ccmux asks GitLab's GraphQL API, and the parts that it reads of GitLab's answers."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

_T = TypeVar("_T")
State = Literal["opened", "locked", "merged", "closed"]

# GitLab refuses a query whose complexity is over 250, and each level of jobs doubles it. So a child pipeline is only
# named here, and has a query of its own.
_PIPELINE = """
    id status path project { fullPath }
    jobs(statuses: [FAILED], retried: false) { nodes {
        id name allowFailure detailedStatus { label detailsPath }
        downstreamPipeline { iid updatedAt project { fullPath } }
    } }
"""
MERGE_REQUESTS_QUERY = f"""query($path: ID!, $iids: [String!]) {{ project(fullPath: $path) {{
    mergeRequests(iids: $iids, first: 100) {{ nodes {{
        iid webUrl state diffHeadSha targetBranch draft mergeStatusEnum mergeCommitSha
        userNotesCount notes(last: 1) {{ nodes {{ id }} }}
        approved approvedBy {{ nodes {{ id }} }} reviewers {{ nodes {{ mergeRequestInteraction {{ reviewState }} }} }}
        headPipeline {{ {_PIPELINE} }}
    }} }}
}} }}"""
PIPELINE_QUERY = (
    f"query($path: ID!, $iid: ID) {{ project(fullPath: $path) {{ pipeline(iid: $iid) {{ {_PIPELINE} }} }} }}"
)


class _Node(Struct, frozen=True, rename="camel"):
    """An object of GraphQL. A field is null where the user may not read it."""


class Nodes(_Node, Generic[_T], frozen=True):
    nodes: list[_T]


class _Identified(_Node, frozen=True):
    id: str


class _ProjectName(_Node, frozen=True):
    full_path: str


class ChildPipeline(_Node, frozen=True):
    iid: str
    updated_at: str
    project: _ProjectName


class _DetailedStatus(_Node, frozen=True):
    label: str | None
    details_path: str | None


class PipelineJob(_Node, frozen=True):
    """A job, an external status, or a job that starts a pipeline."""

    id: str
    name: str
    allow_failure: bool
    detailed_status: _DetailedStatus
    downstream_pipeline: ChildPipeline | None


class Pipeline(_Node, frozen=True):
    """`jobs` are those whose latest run has failed."""

    id: str
    status: str
    path: str
    project: _ProjectName
    jobs: Nodes[PipelineJob] | None


class _Interaction(_Node, frozen=True):
    review_state: str | None


class _Reviewer(_Node, frozen=True):
    merge_request_interaction: _Interaction | None


class MergeRequestNode(_Node, frozen=True):
    """GitLab gives `head_pipeline` only if it ran on the head commit, or on the result of merging that commit.

    REST's field of that name makes no such promise. `approved` is also true where no approval is required.
    """

    iid: str
    web_url: str
    state: State
    diff_head_sha: str | None
    target_branch: str
    draft: bool
    merge_status_enum: str | None
    merge_commit_sha: str | None
    user_notes_count: int | None
    notes: Nodes[_Identified | None]
    approved: bool
    approved_by: Nodes[_Identified] | None
    reviewers: Nodes[_Reviewer] | None
    head_pipeline: Pipeline | None


class ProjectNode(_Node, frozen=True):
    merge_requests: Nodes[MergeRequestNode] | None = None
    pipeline: Pipeline | None = None


class _Data(Struct):
    project: ProjectNode | None


class _QueryError(Struct):
    message: str


class QueryAnswer(Struct):
    data: _Data | None = None
    errors: tuple[_QueryError, ...] = ()


# REST


class RestProject(Struct):
    id: int
    path_with_namespace: str


class MergeRequest(Struct):
    iid: int
    web_url: str
    state: State
    target_branch: str
    draft: bool
    sha: str | None = None
    source_project_id: int | None = None
    squash_commit_sha: str | None = None


class PipelineErrors(Struct):
    yaml_errors: str | None = None


class User(Struct):
    id: int
    username: str


class Member(Struct):
    id: int
    access_level: int
    state: str
    membership_state: str = "active"


class NotePosition(Struct):
    new_path: str | None = None
    new_line: int | None = None


class Note(Struct):
    id: int
    author: User
    body: str
    system: bool
    internal: bool = False
    position: NotePosition | None = None


class Discussion(Struct):
    notes: list[Note]


class RestIssue(Struct):
    web_url: str
    title: str
    description: str | None
    state: str
    author: User
