"""Finds an agent's newest version and one about three months older, by asking the tool that installs its package."""

import bisect
import json
import re
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

from tests.support.setups import numbers_of

OLDER_BY = timedelta(days=90)
ASKING_S = 180
_RELEASE = re.compile(r"\d+(?:\.\d+)*")


class NoVersions(Exception):
    """The package's tool did not give two versions."""


def versions_of(install):
    """The choices for the newest and for the older version of the package that a setup's `install` names."""
    kind = next(key for key in install if key in _ASKERS)
    return newest_and_older(_ASKERS[kind](install[kind]))


def newest_and_older(dates):
    """Returns two lists of releases, each with the best choice first, or one list if there is only one release.

    `dates` has the day of each version, or None.
    """
    releases = sorted(filter(_RELEASE.fullmatch, dates), key=numbers_of, reverse=True)
    if not releases or not dates[newest := releases[0]]:
        raise NoVersions("the newest release has no date")
    if len(releases) == 1:
        return (releases,)
    if not (dated := [version for version in releases[1:] if dates[version]]):
        raise NoVersions(f"no release before {newest} has a date")
    return releases, sorted(dated, key=lambda version: abs(dates[newest] - OLDER_BY - dates[version]))


def _ask(*command, unless=None):
    """Returns what the command prints, or nothing if it fails with the message `unless`."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=ASKING_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoVersions(str(error)) from None
    if done.returncode and not (unless and unless in done.stderr):
        raise NoVersions(f"{' '.join(command)} failed: {' '.join(done.stderr.split())[-300:]}")
    return done.stdout


def _from_npm(package):
    """A version above the tag `latest` is a preview, whatever its number looks like."""
    answer = json.loads(_ask("npm", "view", package, "name", "versions", "time", "dist-tags", "--json"))
    latest, times = numbers_of(answer["dist-tags"]["latest"]), answer.get("time", {})
    versions = [answer["versions"]] if isinstance(answer["versions"], str) else answer["versions"]
    return {v: date.fromisoformat(times[v][:10]) if v in times else None for v in versions if numbers_of(v) <= latest}


def _from_conda(package):
    answer = json.loads(_ask("micromamba", "search", "--channel", "conda-forge", package, "--json"))
    builds = sorted(answer["result"]["pkgs"], key=lambda build: -build.get("timestamp", 0))
    return {
        b["version"]: datetime.fromtimestamp(b["timestamp"], UTC).date() if b.get("timestamp") else None for b in builds
    }


def _from_pypi(package):
    """pip prints no dates, but from version 26 it lists what was uploaded before a day, so days are found by halving.

    Only three versions are dated: the newest, and those on either side of the day that is wanted.
    """
    today, answers = datetime.now(UTC).date(), {}
    days = [today - timedelta(days=ago) for ago in range(1023, -1, -1)]

    def out_by(day):
        if day not in answers:
            pip = (sys.executable, "-m", "pip", "index", "versions", package, "--ignore-requires-python", "--json")
            answer = _ask(*pip, f"--uploaded-prior-to={day}T23:59:59Z", unless="No matching distribution")
            answers[day] = sorted(
                filter(_RELEASE.fullmatch, json.loads(answer or "{}").get("versions", [])), key=numbers_of
            )
        return answers[day]

    def day_of(version):
        return days[bisect.bisect_left(days, True, key=lambda day: version in out_by(day))]

    if not (releases := out_by(today)):
        raise NoVersions(f"pip finds no dated release of {package}")
    earlier = out_by(day_of(releases[-1]) - OLDER_BY)
    later = [version for version in releases if version not in earlier]
    return dict.fromkeys(releases) | {version: day_of(version) for version in (releases[-1], *earlier[-1:], *later[:1])}


_ASKERS = {"npm": _from_npm, "pypi": _from_pypi, "conda": _from_conda}
