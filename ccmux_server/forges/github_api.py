"""Sends one request to GitHub through `gh api`, and turns each way in which it can fail into a `CcmuxError`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_server.forges.answers import HttpAnswer, answer_in, no_login, rate_limited, unreachable
from ccmux_server.forges.tool import MAX_OUTPUT_BYTES, ToolOutput, run_tool

_NOT_LOGGED_IN = 4
# These would make gh print its traffic, or lay out its output for a terminal.
_OUTPUT_SETTINGS = ("GH_DEBUG", "DEBUG", "GH_FORCE_TTY", "CLICOLOR_FORCE")
# A token, the password of a proxy, or the signature in the address of a log.
_SECRET = re.compile(r"\b(?:gh[a-z]|github_pat)_\w+|(?<=://)[^/\s]+(?=@)|(?<=\?)[^\s\"]+")
_ESCAPES_FLAG = "--allow-escape-sequences"


def gh_environment(host: str, env: Mapping[str, str]) -> dict[str, str]:
    """The host is named here, since gh's `--hostname` refuses a port."""
    kept = {name: value for name, value in env.items() if name not in _OUTPUT_SETTINGS}
    return kept | {"GH_HOST": host, "GH_NO_UPDATE_NOTIFIER": "1", "GH_PROMPT_DISABLED": "1"}


class GitHubApi:
    def __init__(self, host: str, env: Mapping[str, str]) -> None:
        self._host = host
        self._env = gh_environment(host, env)

    async def query(self, document: str, **variables: object) -> Any:
        """The data of a GraphQL query or mutation. What does not exist within a repository is None."""
        request = json.dumps({"query": document, "variables": variables}).encode()
        answer = self._answer_in(await self._run("--method", "POST", "--input", "-", "graphql", stdin=request))
        found = self._json(answer)
        errors = [e for e in found.get("errors", ()) if e.get("type") != "NOT_FOUND" or len(e.get("path", ())) < 2]
        if errors:
            raise self._error(answer, "; ".join(dict.fromkeys(error["message"] for error in errors)))
        if not found.get("data"):
            raise self._unreachable("its answer has no data")
        return found["data"]

    async def get(self, path: str) -> Any:
        """What the REST API has at `path`, or None if it has nothing there that this user may see."""
        answer = self._answer_in(await self._run(path))
        return None if self._is_withheld(answer) else self._json(answer)

    async def get_pages(self, path: str, most: int) -> list[Any]:
        """The items of a list of the REST API. Reading stops once there are more than `most`."""
        items: list[Any] = []
        for page in range(1, most + 2):
            answer = self._answer_in(await self._run(f"{path}?per_page=100&page={page}"))
            items += self._json(answer)
            if len(items) > most or 'rel="next"' not in answer.headers.get("link", ""):
                break
        return items

    async def download(self, path: str) -> bytes:
        """A file's content. It is empty if the user cannot have the file, or if that is over `MAX_OUTPUT_BYTES`."""
        # A new gh refuses a file with colours unless it has this flag, and an old gh refuses the flag.
        done = await self._run(_ESCAPES_FLAG, path)
        if f"unknown flag: {_ESCAPES_FLAG}" in done.stderr:
            done = await self._run(path)
        if self._is_withheld(answer := self._answer_in(done)) or len(done.stdout) > MAX_OUTPUT_BYTES:
            return b""
        if done.code:
            raise self._unreachable(done.stderr)
        return answer.body

    async def _run(self, *arguments: str, stdin: bytes = b"") -> ToolOutput:
        return await run_tool("gh", self._host, self._env, "api", "--include", *arguments, stdin=stdin)

    def _answer_in(self, done: ToolOutput) -> HttpAnswer:
        if answer := answer_in(done.stdout):
            return answer
        raise no_login(self._host, "gh") if done.code == _NOT_LOGGED_IN else self._unreachable(done.stderr)

    def _json(self, answer: HttpAnswer) -> Any:
        if answer.status >= 300:
            raise self._error(answer)
        try:
            return json.loads(answer.body)
        except ValueError:
            raise self._unreachable("its answer is cut short, or is not JSON") from None

    def _is_withheld(self, answer: HttpAnswer) -> bool:
        """Raises any other failure. A rate limit has the status 403 too."""
        if answer.status < 300:
            return False
        if (error := self._error(answer)).problem or answer.status not in (403, 404, 410):
            raise error
        return True

    def _error(self, answer: HttpAnswer, message: str = "") -> CcmuxError:
        status, headers, _ = answer
        message = message or _message_in(answer)
        # GitHub takes a request with no token for an anonymous one, whose limit for GraphQL is zero.
        if status == 401 or "Authenticated requests get a higher rate limit" in message:
            return no_login(self._host, "gh")
        if status >= 500 or message.startswith("Something went wrong while executing your query"):
            return self._unreachable(message)
        is_used_up = headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status in (200, 403) and (is_used_up or "rate limit" in message.lower())):
            return rate_limited(answer, self._host, "gh")
        if "not accessible by personal access token" in message:
            message += "; a fine-grained token may lack the right to read checks, so log in with `gh auth login`"
        return CcmuxError(f"{self._host} has refused: {self._without_secrets(message)}")

    def _unreachable(self, detail: str) -> CcmuxError:
        return unreachable(self._host, "gh", self._without_secrets(detail))

    def _without_secrets(self, text: str) -> str:
        for name, value in self._env.items():
            if re.fullmatch(r"(GH|GITHUB)_\w*TOKEN", name) and value.strip():
                text = text.replace(value.strip(), "…")
        return one_line(_SECRET.sub("…", text), 400)


def _message_in(answer: HttpAnswer) -> str:
    try:
        return str(json.loads(answer.body)["message"])
    except (ValueError, LookupError, TypeError):
        return f"HTTP {answer.status}"
