"""Sends requests to a Gitea server with `tea api`, as the login that `tea` has for it."""

import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import trio

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_server.forges import answers
from ccmux_server.forges.forge import ForgeProject
from ccmux_server.forges.tool import run_tool

_T = TypeVar("_T")
_Page = TypeVar("_Page")
_MAX_PAGES = 200


class GiteaRefusal(CcmuxError):
    """The server has answered with an error that a later try would get too."""

    status = 0


class TeaLogin(msgspec.Struct):
    name: str
    url: str
    ssh_host: str = ""
    default: str = ""

    @property
    def address(self) -> str:
        url = urlsplit(self.url)
        return _without_usual_port(url.netloc.rpartition("@")[2].lower()) + url.path.rstrip("/")


class _GiteaLimits(msgspec.Struct):
    max_response_items: int


class _GiteaComplaint(msgspec.Struct):
    message: str = ""


def _without_usual_port(host: str) -> str:
    return re.sub(r":(?:80|443)$", "", host)


async def login_for(host: str, path: str, env: Mapping[str, str]) -> TeaLogin | None:
    """The login for a git remote's host and path. Of several that fit alike, it is the user's default."""
    listed = await run_tool("tea", host, env, "logins", "list", "--output", "json")
    try:
        logins = sorted(
            msgspec.json.decode(listed.stdout, type=list[TeaLogin]), key=lambda login: login.default != "true"
        )
    except msgspec.DecodeError:  # what `tea` says of a broken config could quote a token
        raise CcmuxError("`tea` cannot list its logins; run `tea logins list` to see why") from None
    address = "/".join((_without_usual_port(host), *path.split("/")[:-2]))
    # A remote for SSH has neither the port nor the path of the web.
    fitting = itertools.chain(
        (login for login in logins if login.address == address),
        (login for login in logins if login.ssh_host.lower().partition(":")[0] == address),
        (login for login in logins if urlsplit(login.url).hostname == address),
    )
    return next(fitting, None)


class Tea:
    """`server_time` is the Unix time of the latest answer, by the server's clock."""

    def __init__(self, project: ForgeProject, env: Mapping[str, str]) -> None:
        self._project = project
        self._env = env
        self._login: TeaLogin | None = None
        self._page_size = 0
        self.server_time = 0.0

    async def text(self, path: str) -> str:
        """It is empty if the answer is no plain text, as the page for logging in is not."""
        _, headers, body = await self._request(path)
        return body.decode(errors="replace") if headers.get("content-type", "").startswith("text/plain") else ""

    async def text_on_web(self, path: str) -> str:
        """For a path outside the API. The address is the login's own, since `tea` sends its token to any."""
        return await self.text((await self._logged_in()).url.rstrip("/") + path)

    async def get(self, path: str, shape: type[_T]) -> _T:
        return self._decoded((await self._request(path)).body, shape)

    async def all(self, path: str, shape: type[_T], most: int | None = None) -> list[_T]:
        """It stops at the page that reaches `most` items."""
        return await self.all_in(path, list[shape], lambda page: page, most)  # type: ignore[valid-type]

    async def all_in(
        self, path: str, shape: type[_Page], items_in: Callable[[_Page], list[_T] | None], most: int | None = None
    ) -> list[_T]:
        """A short page need not be the last, since Gitea takes out what the user may not see after it has paged."""
        size = self._page_size = self._page_size or (await self.get("settings/api", _GiteaLimits)).max_response_items
        items: list[_T] = []
        for number in range(1, _MAX_PAGES + 1):
            _, headers, body = await self._request(f"{path}{'&' if '?' in path else '?'}limit={size}&page={number}")
            page = items_in(self._decoded(body, shape)) or []
            items += page
            is_last = len(page) < size and number * size >= int(headers.get("x-total-count", 0))
            if is_last or (most and number * size >= most):
                return items
        raise CcmuxError(f"{self._project.host} has over {_MAX_PAGES} pages of {path}, which is more than ccmux reads")

    async def send(self, method: str, path: str, shape: type[_T], fields: Mapping[str, str]) -> _T:
        """Each field goes in a private file, since `tea` takes only one from stdin, and splits arguments at commas."""
        folder = Path(await trio.to_thread.run_sync(tempfile.mkdtemp, None, "ccmux-"))
        try:
            for name, value in fields.items():  # `tea` drops one line feed from the end
                await trio.Path(folder, name).write_bytes(f"{value}\n".encode(errors="replace"))
            options = [f"--Field={name}=@{folder / name}" for name in fields]
            return self._decoded((await self._request(path, "--method", method, *options)).body, shape)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(shutil.rmtree, folder, True)

    async def _logged_in(self) -> TeaLogin:
        host = self._project.host
        self._login = self._login or await login_for(host, self._project.path, self._env)
        if not self._login:
            raise CcmuxError(f"`tea` has no login for {host}", "forge_login", host=host, tool="tea")
        return self._login

    async def _request(self, path: str, *options: str) -> answers.HttpAnswer:
        """`tea` prints the status and the headers to stderr, and exits with 0 whatever the status is."""
        host, login = self._project.host, await self._logged_in()
        done = await run_tool("tea", host, self._env, "api", f"--login={login.name}", "--include", *options, path)
        head = answers.answer_in(done.stderr[done.stderr.find("HTTP/") :].encode())
        if done.code or head is None:
            self._login = None
            if re.search("Login name .* does not exist|refresh", done.stderr):
                raise answers.no_login(host, "tea")
            raise answers.unreachable(host, "tea", _quoted(done.stderr.strip().rpartition("\n")[2]))
        answer = head._replace(body=done.stdout)
        if answer.status < 300:
            with contextlib.suppress(ValueError):
                self.server_time = parsedate_to_datetime(answer.headers.get("date", "")).timestamp()
            return answer
        if answer.status == 401:  # the user may log in again under another name
            self._login = None
        answers.raise_if_temporary(answer, host, "tea")
        message = ""
        with contextlib.suppress(msgspec.DecodeError):
            message = _quoted(msgspec.json.decode(answer.body, type=_GiteaComplaint).message)
        refusal = GiteaRefusal(f"{host} has refused {path.partition('?')[0]} with HTTP {answer.status}: {message}")
        refusal.status = answer.status
        raise refusal

    def _decoded(self, body: bytes, shape: type[_T]) -> _T:
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:  # a proxy may answer with a page of its own
            detail = f"the answer is not one of Gitea's: {_quoted(str(error))}"
            raise answers.unreachable(self._project.host, "tea", detail) from None


def _quoted(text: str) -> str:
    """A token has 40 hexadecimal digits, or is a JSON web token."""
    return one_line(re.sub(r"[0-9a-f]{40,}|eyJ[\w.-]+", "***", text), 300)
