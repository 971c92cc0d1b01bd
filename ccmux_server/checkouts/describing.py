"""The title and the body of a new pull request, from its commits, its issue and the repository's template."""

from collections.abc import Sequence

from ccmux.base.text import one_line, plain_text
from ccmux_server.git.command import Git

_MAX_TITLE_CHARACTERS = 200
_MAX_PART_CHARACTERS = 30_000


async def title_and_body(
    git: Git, base: str, head: str, templates: Sequence[str], *, title: str | None, issue: int | None
) -> tuple[str, str]:
    """The template is the one that the commit `base` has. Without a `title`, the first commit's subject is taken."""
    listing = ("log", "--reverse", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%s%n%b")
    commits = [entry.partition("\n")[::2] for entry in await git.names(*listing, f"{base}..{head}", "--")] or [("", "")]
    about = commits[0][1] if len(commits) == 1 else "\n".join(f"- {subject}" for subject, _ in commits)
    parts = (about, issue and f"Closes #{issue}", await _template(git, base, templates))
    body = "\n\n".join(filter(None, (_as_text(part)[:_MAX_PART_CHARACTERS].strip() for part in parts if part)))
    return one_line(_as_text(title or commits[0][0] or head), _MAX_TITLE_CHARACTERS), body


async def _template(git: Git, commit: str, paths: Sequence[str]) -> str:
    folders = dict.fromkeys(path.partition("/")[0] for path in paths if "/" in path)
    listed = await git.names("ls-tree", "-z", commit) + await git.names("ls-tree", "-r", "-z", commit, "--", *folders)
    entries = {path.lower(): about.split() for about, _, path in (entry.partition("\t") for entry in listed)}
    for mode, _, blob in (entries[path] for path in paths if path in entries):
        if mode.startswith("100"):
            parts = await git.read("cat-file", "blob", blob, max_bytes=4 * _MAX_PART_CHARACTERS)
            return b"".join(parts).decode("utf-8-sig", "replace")
    return ""


def _as_text(text: str) -> str:
    return plain_text(text.encode(errors="replace").decode())
