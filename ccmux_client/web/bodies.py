"""The JSON that requests carry, and that responses do."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ccmux.wire.review import Side
from ccmux_client.web.devices import NotPaired, Revoked

_Body = TypeVar("_Body", bound=Struct)
_Id = Annotated[str, Meta(min_length=1, max_length=64)]
_Token = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{43,128}\Z")]


class PairBody(Struct):
    """The page chooses its own `token`, and names its former one in `replaces`. A script is given a token."""

    code: str
    name: str = ""
    token: _Token | None = None
    replaces: str = ""


class TradeBody(Struct):
    token: _Token


class DialogBody(Struct):
    id: _Id


class OptionBody(DialogBody):
    option: str | Annotated[int, Meta(ge=1, le=1000)]
    text: str | None = None


class DenyBody(DialogBody):
    reason: str | None = None


class PromptBody(Struct):
    """A request that repeats an `id` does nothing again."""

    text: str
    id: _Id


class TaskBody(PromptBody):
    check: str | None = None
    merge: bool = False
    pr: bool = False
    review_by_me: bool = False
    max_cost: float | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    max_time: float | None = None

    def options(self) -> dict[str, Any]:
        """The keyword arguments for `Client.add_task`."""
        limits = {"max_cost": self.max_cost, "max_tokens": self.max_tokens, "max_time": self.max_time}
        review = ["me"] if self.review_by_me else []
        landing = {"merge": self.merge, "pr": self.pr}
        return limits | landing | {"check": self.check or None, "review": review, "key": self.id}


class WorktreeTaskBody(TaskBody, kw_only=True):
    """If `unattended` is null, the config decides."""

    worktree: str
    sandbox: bool = False
    unattended: bool | None = None
    remove: bool = False

    def options(self) -> dict[str, Any]:
        own = {"worktree": self.worktree, "sandbox": self.sandbox, "unattended": self.unattended, "remove": self.remove}
        return super().options() | own


class IdBody(Struct):
    id: _Id


class RestartBody(Struct):
    """`line` resumes an agent in the shell that the agent has left."""

    line: str


class TreeBody(Struct):
    """`tree` is that of the review that was shown."""

    tree: _Id


class MergeBody(TreeBody):
    message: str | None = None
    squash: bool = False
    into: str | None = None


class PullRequestBody(TreeBody):
    message: str | None = None
    draft: bool = False


class EmptyBody(Struct):
    pass


class TrustBody(Struct):
    """`digest` is that of the commands that were shown."""

    digest: _Id


class ReviewQuery(Struct):
    """If the review still has the version that is `known`, it is not sent again.

    `asked` counts the page's own changes, and comes back in the answer. `shown` is the key of the work in view.
    """

    since_review: bool = False
    known: str = ""
    asked: int = 0
    shown: str = ""


class ShownQuery(Struct):
    key: str = ""
    since_review: bool = False


class FileQuery(ShownQuery):
    """`opened` has the first line of each fold that the user has opened, with commas between them."""

    path: str = ""
    checksum: str = ""
    opened: Annotated[str, Meta(pattern=r"\A([0-9]{1,9}(,[0-9]{1,9}){0,999})?\Z")] = ""


class SearchQuery(ShownQuery):
    text: Annotated[str, Meta(max_length=200)] = ""


class MarkReadBody(TreeBody):
    path: str
    read: bool


class SendCommentsBody(TreeBody):
    id: _Id


class CommentBody(SendCommentsBody):
    path: str
    side: Side
    line: Annotated[int, Meta(ge=1, le=2**31)]
    text: str
    base: _Id | None = None


class ConversationQuery(Struct):
    last: Annotated[int, Meta(ge=1, le=5000)] = 300


class LookBody(Struct):
    seconds: float


async def read_body(request: Request, kind: type[_Body]) -> _Body:
    try:
        if request.method != "POST":
            return msgspec.convert(dict(request.query_params), kind, strict=False)
        return msgspec.json.decode(await request.body() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"the request's body is wrong: {error}") from None


def json_response(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def refusal(status: int, code: str, message: str, detail: str = "", **more: object) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"code": code, "message": message, "detail": detail, **more}, status, headers)


def not_paired(error: NotPaired) -> Response:
    return refusal(401, "not_paired", str(error), revoked=isinstance(error, Revoked))
