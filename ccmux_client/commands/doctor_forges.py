"""Checks that this repository's forge has its command-line tool. It uses no network, and runs none of those tools."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping

from ccmux.config.settings import PUBLIC_FORGES, ForgeKind
from ccmux_client.commands.doctor_finding import Finding, note

_GIT_TIMEOUT_S = 5
_TOOLS = {"github": "gh", "gitlab": "glab", "gitea": "tea"}
_HOST = re.compile(r"^\S+ (?:[\w+]+://)?(?:[^/\s]*@)?(?:(?:alt)?ssh\.)?(\w[\w.-]*)(:\d+(?=/))?[:/]", re.MULTILINE)


def check_forges(hosts: Mapping[str, ForgeKind]) -> Iterator[Finding]:
    """`hosts` is the user's setting. Only a missing tool is worth a line."""
    listing = ["git", "config", "--get-regexp", r"^remote\..*\.url$"]
    try:
        remotes = subprocess.run(listing, capture_output=True, errors="replace", timeout=_GIT_TIMEOUT_S, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return
    known = {**PUBLIC_FORGES, **hosts}
    for host, port in dict.fromkeys(_HOST.findall(remotes.stdout.lower())):
        if (kind := known.get(host + port) or known.get(host)) and not shutil.which(tool := _TOOLS[kind]):
            yield note("forge", f"pull requests on {host} need `{tool}`, which is not on PATH; install it, and log in")
