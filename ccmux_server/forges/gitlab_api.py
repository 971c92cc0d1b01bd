"""Sends requests to GitLab through `glab api`, and turns each way in which one can fail into a `CcmuxError`."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_server.forges.answers import HttpAnswer, answer_in, no_login, raise_if_temporary, unreachable
from ccmux_server.forges.gitlab_logins import environment_for
from ccmux_server.forges.gitlab_shapes import ProjectNode, QueryAnswer
from ccmux_server.forges.tool import MAX_OUTPUT_BYTES, run_tool

_T = TypeVar("_T")
PAGE_SIZE = 100
_MAX_PAGES = 100
_TOKEN = re.compile(r"\bgl[a-z]+-[\w.-]{20,}|\b[0-9a-f]{64}\b")
# What `glab` prints can quote its config or a proxy's password, so an error repeats only these words of it.
_NETWORK_CAUSES = re.compile(
    r"no such host|connection (?:refused|reset)|network is unreachable|no route to host|timeout|certificate|EOF"
)


class Withheld(CcmuxError):
    """GitLab has nothing at that address, or nothing that this user may have."""


class GitLabApi:
    """Each `what` completes the words "cannot ...", for an error."""

    def __init__(self, host: str, env: Mapping[str, str]) -> None:
        self._host = host
        self._env = environment_for(host, env)

    async def get(self, what: str, path: str, shape: type[_T], **query: object) -> _T:
        return self._decoded(await self._request(what, f"{path}?{urlencode(query)}".rstrip("?")), shape)

    async def get_all(self, what: str, path: str, shape: type[list[_T]], **query: object) -> list[_T]:
        """A short page need not be the last, since GitLab takes out what the user may not see after it has paged."""
        items: list[_T] = []
        for page in range(1, _MAX_PAGES + 1):
            answer = await self._request(what, f"{path}?{urlencode(query | {'per_page': PAGE_SIZE, 'page': page})}")
            items += self._decoded(answer, shape)
            if not answer.headers.get("x-next-page"):
                return items
        raise CcmuxError(f"cannot {what}: {self._host} has more than {_MAX_PAGES} pages, which is all that ccmux reads")

    async def download(self, what: str, path: str) -> bytes:
        """Empty if the file is too long to be read to its end."""
        body = (await self._request(what, path)).body
        return body if len(body) < MAX_OUTPUT_BYTES * 0.99 else b""

    async def send(self, what: str, method: str, path: str, shape: type[_T], **fields: object) -> _T:
        options = ("--method", method, "--input", "-", "--header", "Content-Type: application/json")
        return self._decoded(await self._request(what, path, *options, stdin=json.dumps(fields).encode()), shape)

    async def query(self, what: str, document: str, **variables: object) -> ProjectNode | None:
        """An answer with an error is not used, since a field that has failed looks like one that is empty."""
        answer = await self.send(what, "POST", "graphql", QueryAnswer, query=document, variables=variables)
        if answer.data and not answer.errors:
            return answer.data.project
        cause = _without_tokens("; ".join(dict.fromkeys(error.message for error in answer.errors)))
        if "doesn't exist on type" in cause or "doesn't accept argument" in cause:
            raise CcmuxError(f"cannot {what}: ccmux needs GitLab 17 or later, and {self._host} says: {cause}")
        raise unreachable(self._host, "glab", cause or "its answer has no data")

    async def _request(self, what: str, path: str, *options: str, stdin: bytes = b"") -> HttpAnswer:
        done = await run_tool("glab", self._host, self._env, "api", "--include", *options, path, stdin=stdin)
        said = " ".join(done.stderr.split())
        found = _NETWORK_CAUSES.search(said)
        if not (answer := answer_in(done.stdout)):
            if not found and re.search(r"oauth2|invalid_grant|unauthenticated", said, re.I):
                raise no_login(self._host, "glab")
            raise unreachable(self._host, "glab", found[0] if found else "run `glab auth status` to see why")
        raise_if_temporary(answer, self._host, "glab")
        if answer.status >= 300:
            kind = Withheld if answer.status in (403, 404) else CcmuxError
            raise kind(f"cannot {what}: {self._host} says: {_complaint_in(answer)}")
        if done.code and len(done.stdout) <= MAX_OUTPUT_BYTES and path != "graphql":  # GraphQL's errors fail `glab`
            raise unreachable(self._host, "glab", "its answer is cut short")
        return answer

    def _decoded(self, answer: HttpAnswer, shape: type[_T]) -> _T:
        try:
            return msgspec.json.decode(answer.body, type=shape)
        except msgspec.DecodeError as error:  # a proxy may answer with a page of its own
            raise unreachable(
                self._host, "glab", f"the answer is not GitLab's: {_without_tokens(str(error))}"
            ) from None


def _complaint_in(answer: HttpAnswer) -> str:
    """GitLab's `message` is a text, a list of texts, or such a list for each field."""
    with contextlib.suppress(ValueError, AttributeError, TypeError):
        body = json.loads(answer.body)
        said = body.get("message") or body.get("error_description") or body.get("error")
        if isinstance(said, dict):
            said = [f"{field} {', '.join(faults)}" for field, faults in said.items()]
        return _without_tokens(said if isinstance(said, str) else "; ".join(said))
    return f"HTTP {answer.status}"


def _without_tokens(text: str) -> str:
    return one_line(_TOKEN.sub("…", text), 400)
