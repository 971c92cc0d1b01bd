"""Reads what a forge's tool prints for `api --include`, and names the failures that all forges have in common."""

import re
import time
from typing import NamedTuple

from ccmux.errors import CcmuxError

_HEAD = re.compile(rb"HTTP/\S+ (\d{3})[^\n]*\n((?:[^\r\n]+\r?\n)*)\r?\n")
_DEFAULT_WAIT_S = 60


class HttpAnswer(NamedTuple):
    """The names of the `headers` are in lower case."""

    status: int
    headers: dict[str, str]
    body: bytes


def answer_in(output: bytes) -> HttpAnswer | None:
    """None if the tool has had no answer."""
    if not (head := _HEAD.match(output)):
        return None
    lines = (line.partition(":") for line in head[2].decode(errors="replace").splitlines())
    return HttpAnswer(int(head[1]), {name.lower(): value.strip() for name, _, value in lines}, output[head.end() :])


def raise_if_temporary(answer: HttpAnswer, host: str, tool: str) -> None:
    if answer.status == 401:
        raise no_login(host, tool)
    if answer.status == 429:
        raise rate_limited(answer, host, tool)
    if answer.status >= 500:
        raise unreachable(host, tool, f"HTTP {answer.status}")


def no_login(host: str, tool: str) -> CcmuxError:
    return CcmuxError(f"`{tool}` has no valid login for {host}", "forge_login", host=host, tool=tool)


def unreachable(host: str, tool: str, detail: str) -> CcmuxError:
    """The caller takes any token out of `detail`."""
    return CcmuxError(f"`{tool}` cannot reach {host}: {detail}", "forge_unreachable", host=host, tool=tool)


def rate_limited(answer: HttpAnswer, host: str, tool: str) -> CcmuxError:
    """`Retry-After` counts first. It holds though the two clocks differ, and other headers may be of another limit."""
    until = time.time() + _DEFAULT_WAIT_S
    if (wait := answer.headers.get("retry-after", "")).isdecimal():
        until = time.time() + int(wait)
    else:
        for prefix in ("ratelimit", "x-ratelimit"):
            reset = answer.headers.get(f"{prefix}-reset", "")
            if answer.headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
                until = int(reset)
    return CcmuxError(f"the rate limit of {host} is reached", "forge_rate_limit", host=host, tool=tool, until=until)
