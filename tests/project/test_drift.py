"""How `make drift` chooses versions and judges them, and how a file in `tests/agents/` describes other versions."""

from collections import Counter
from datetime import date

import pytest

from tests.recorder import drift
from tests.recorder.versions import NoVersions, newest_and_older
from tests.support import scoring, setups

PILOT = """
version = "2.0"
install = { npm = "pilot" }
api = "openai"
ready = "present"
tools.shell = { name = "run", arguments = { command = "$command" }, asks = "Allow" }
tools.question = { name = "ask" }

[before."1.9"]
ready = "oldest"
tools.question = false

[before."1.10"]
ready = "older"
retries = false
tools.shell.arguments = { line = "$command" }

[since."3.0"]
ready = "newer"
"""


@pytest.fixture
def pilot(tmp_path, monkeypatch):
    (tmp_path / "pilot.toml").write_text(PILOT)
    monkeypatch.setattr(setups, "SETUPS", tmp_path)
    monkeypatch.setenv("CCMUX_TEST_AGENTS", str(tmp_path))


def test_each_version_gets_the_tables_that_cover_it(pilot):
    readies = [setups.setup_of("pilot", version).ready for version in ("1.8.9", "1.9", "1.10", None, "3.0")]
    assert readies == ["oldest", "older", "present", "present", "newer"]
    oldest = setups.setup_of("pilot", "1.0")
    assert oldest.tools == {"shell": {"name": "run", "arguments": {"line": "$command"}, "asks": "Allow"}}
    assert oldest.retries is False


def test_the_setup_follows_the_installed_version(pilot, tmp_path):
    setups.stamp_of("pilot", tmp_path).write_text("1.9 {'npm': 'pilot'}\n")
    assert setups.setup_of("pilot").ready == "older"


def test_the_older_version_is_the_release_nearest_to_three_months_before_the_newest():
    months = {"0.8": 1, "0.9": 4, "0.9.1-rc1": 5, "0.9.2": 7, "0.10": 8, "0.11-beta": 9}
    dates = {version: date(2026, month, 1) for version, month in months.items()}
    newest, older = newest_and_older(dates | {"0.9.1": None})
    assert (newest[:2], older) == (["0.10", "0.9.2"], ["0.9", "0.9.2", "0.8"])


def test_a_package_with_one_release_has_no_older_version():
    assert newest_and_older({"2": date(2026, 1, 1)}) == (["2"],)


@pytest.mark.parametrize("dates", [{}, {"1": None, "2": None}, {"1": None, "2": date(2026, 1, 1)}])
def test_versions_are_not_guessed_without_dates(dates):
    with pytest.raises(NoVersions):
        newest_and_older(dates)


@pytest.mark.parametrize(
    ("installs", "ends", "exact", "slips", "result"),
    [
        (True, True, 9990, [], "pass"),
        (True, True, 9989, [], "FAIL"),
        (True, True, 10000, ["a false change"], "FAIL"),
        (True, False, 10000, [], "FAIL: the scenario broke off"),
        (False, True, 10000, [], "FAIL: it cannot be installed"),
    ],
)
def test_one_bad_version_fails_the_run(pilot, tmp_path, monkeypatch, capsys, installs, ends, exact, slips, result):
    scores = {
        "2.0": scoring.Score(Counter(ticks=1, exact=1)),
        "1.0": scoring.Score(Counter(ticks=10000, exact=exact), slips),
    }
    monkeypatch.setattr(drift, "versions_of", lambda _: (["2.0"], ["1.0"]))
    monkeypatch.setattr(drift, "install", lambda _, version: (installs or version == "2.0") and tmp_path)
    monkeypatch.setattr(drift, "record", lambda _, version, *rest: (ends or version == "2.0") and tmp_path / version)
    monkeypatch.setattr(scoring, "score_unnamed", lambda path: scores[path.name])
    assert drift.main(["pilot"]) == (result != "pass")
    rows = {row.split()[1]: row for row in capsys.readouterr().out.splitlines()[-2:]}
    assert rows["2.0"].endswith("pass") and rows["1.0"].endswith(result)


def test_a_run_passes_with_a_stand_in_and_names_the_version_that_it_lacks(pilot, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(drift, "versions_of", lambda _: (["3", "2"], ["1"]))
    monkeypatch.setattr(drift, "install", lambda _, version: version != "3" and tmp_path)
    monkeypatch.setattr(drift, "record", lambda _, version, *rest: tmp_path / version)
    monkeypatch.setattr(scoring, "score_unnamed", lambda _: scoring.Score(Counter(ticks=1, exact=1)))
    assert drift.main(["pilot"]) == 0
    assert capsys.readouterr().out.splitlines()[-3].split(None, 2) == ["pilot", "3", drift.NOT_INSTALLED]


def test_the_next_best_version_stands_in_for_one_that_cannot_be_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "install", lambda _, version: version != "3" and tmp_path)
    folders, failed = drift.install_one_of_each("pilot", (["3", "2", "1"], ["2", "1"]))
    assert (list(folders), failed) == (["2", "1"], ["3"])
