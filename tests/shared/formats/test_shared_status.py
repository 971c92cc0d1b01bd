import json
import os
from pathlib import Path

import pytest

from ccmux.base.paths import Paths
from ccmux.formats.shared_status import MAX_ENTRIES, SharedStatusFile

AT = 1761550892.0
ENTRY = {
    "tool": "claude",
    "state": "active",
    "description": "reasoning",
    "pane_id": "%3",
    "project": "/nowhere/myapp",
    "ttl_ms": 2000,
    "at": "2025-10-27T07:41:32Z",
}
CLEAN = json.dumps({"tools": [ENTRY]}, indent=1)


@pytest.fixture
def save(tmp_path):
    paths = Paths({"HOME": str(tmp_path)})
    shared, path = SharedStatusFile(paths), Path(paths.shared_status)
    path.parent.mkdir()
    saves = iter(range(1, 100))

    def save(data):
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        os.utime(path, (AT, AT + next(saves)))
        assert shared.refresh()
        assert not shared.refresh()
        return shared

    return save


def with_(**changes):
    return json.dumps({"tools": [ENTRY | changes]})


def test_an_entry_holds_from_its_time_until_its_ttl_ends(save):
    shared = save(CLEAN)
    (entry,) = shared.live(AT + 1.999)
    assert (entry.status.at, entry.status.ttl_ms, entry.status.confidence) == ("2025-10-27T07:41:32.000Z", 2000, 0.99)
    assert (entry.status.tool, entry.status.pane_id, entry.status.project) == ("claude", "%3", "/nowhere/myapp")
    assert shared.live(AT + 2) == []
    assert len(save(with_(ttl_ms=0)).live(AT + 86400 * 365)) == 1


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        json.dumps({"Tools": [{key.upper(): value for key, value in ENTRY.items()}]}),
        CLEAN.replace("pane_id", "paneId").replace("ttl_ms", "ttlMs"),
        json.dumps({"tools": ENTRY, "version": 7}),
        json.dumps({"tools": [None, ENTRY]}),
        with_(state=" Active "),
        with_(description="\x1b[1;32mreasoning\x1b[m"),
        with_(ttl_ms="2000"),
        with_(ttl_ms=2000.0),
        with_(project="/nowhere/./myapp/"),
        with_(at="2025-10-27T09:41:32+02:00"),
        with_(at="2025-10-27T02:41:32.000000000-0500"),
        with_(at="2025-10-27 07:41:32 UTC"),
        with_(at="2025-10-27t07:41:32z"),
        with_(at=1761550892),
        with_(at=1761550892000),
        with_(confidence=0.5, extra={"of": ["another tool"]}),
    ],
    ids=lambda data: str(len(data)),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, data):
    clean = save(CLEAN).entries
    save('{"tools": []}')
    shared = save(data)
    assert (shared.entries, shared.problems) == (clean, [])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"state": "actve"}, "state: unknown value 'actve'; use one of idle,"),
        ({"state": "exited"}, "state: unknown value"),
        ({"state": None}, "the key state is missing"),
        ({"ttl_ms": "2,000"}, "ttl_ms: '2,000' is not a number"),
        ({"ttl_ms": -1}, "ttl_ms: expected a number >= 0"),
        ({"ttl_ms": float("nan")}, "ttl_ms: 'NaN' is not a number"),
        ({"at": "2025-10-27T07:41:32"}, "has no time zone"),
        ({"at": "10/11/2025"}, "is not a time such as"),
        ({"project": "myapp"}, "is not a whole path"),
        ({"project": "/a\0b"}, "is not a whole path"),
        ({"project": "/a\ud83d"}, "is not a whole path"),
        ({"project": None, "pane_id": ""}, "neither pane_id nor project"),
        ({"description": ["a"]}, "description: expected one piece of text"),
    ],
)
def test_a_bad_entry_is_named_and_spares_the_others(save, changes, cause):
    shared = save(json.dumps({"tools": [ENTRY, ENTRY | changes]}))
    (problem,) = shared.problems
    assert "ai-coding-status.json: tools[1]: " in problem
    assert cause in problem
    assert len(shared.entries) == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN[:40], "line 5: not JSON"),
        ('{"tools": [], "tools": []}', "the key tools is repeated"),
        ('{"tool": []}', 'expected one key "tools"'),
        ("[]", 'expected one key "tools"'),
        ("[" * 100_000, "nested too deeply"),
        (" " * (1 << 20) + CLEAN, "over 1 MiB"),
        (json.dumps({"tools": [{}] * (MAX_ENTRIES + 1)}), "over 1000 entries"),
    ],
    ids=lambda value: str(len(value)),
)
def test_a_broken_file_leaves_the_last_good_version_working(save, data, cause):
    good = save(CLEAN).entries
    shared = save(data)
    assert shared.entries == good
    assert cause in shared.problems[0]
    assert save(CLEAN).problems == []


def test_no_part_of_a_half_written_file_counts(save):
    good = save(CLEAN).entries
    other = with_(state="error")
    assert all(save(other[:length]).entries == good for length in range(0, len(other), 3))
    assert save(other).entries[0].status.state == "error"


def test_a_missing_or_future_time_is_when_the_file_was_written(save):
    assert save(with_(at=None)).entries[0].until == AT + 1 + 2
    assert save(with_(at="2025-10-27T09:41:32Z")).entries[0].until == AT + 2 + 2


def test_a_project_is_the_git_root_above_its_path(save, tmp_path):
    (tmp_path / "app/.git").mkdir(parents=True)
    (tmp_path / "app/.git/HEAD").write_text("ref: refs/heads/main\n")
    assert save(with_(project="~/app/src")).entries[0].status.project == str(tmp_path.resolve() / "app")


def test_text_is_made_one_line_that_can_be_encoded(save):
    status = save(with_(description="a\x1b[2J\nb\ud83d", needs_input=True, state="idle")).entries[0].status
    assert (status.description, status.detail, status.state) == ("a [2J b\ufffd", "awaiting_confirmation", "idle")
