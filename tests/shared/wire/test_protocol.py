"""The wire format, and what `protocol/` says of it."""

import json
import subprocess

import jsonschema
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccmux.base import limits
from ccmux.base.message import Request, tag_of
from ccmux.events import StateChanged
from ccmux.states import State
from ccmux.wire import framing
from scripts.make_schema import schema
from tests.fuzz import targets
from tests.support import ROOT, needs

PROTOCOL = ROOT / "protocol"
GOLDEN_JSON = (PROTOCOL / "golden/v1.jsonl").read_bytes()
GOLDEN_MSGPACK = (PROTOCOL / "golden/v1.msgpack").read_bytes()


def decode_all(data):
    unframer = framing.Unframer(limits.REQUEST_BYTES)
    unframer.feed(data)
    return [framing.decode(payload, targets.KNOWN, json=unframer.json) for payload in iter(unframer.next, None)]


def holds_all_of(new, old):
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


def test_golden_frames_decode_alike_in_both_encodings_and_lose_no_field():
    messages = decode_all(GOLDEN_JSON)
    assert messages == decode_all(GOLDEN_MSGPACK)
    assert {tag_of(type(message)) for message in messages} == set(targets.KNOWN)
    for message, line in zip(messages, GOLDEN_JSON.splitlines(), strict=True):
        assert holds_all_of(json.loads(framing.encode(message, json=True)), json.loads(line)), line


def test_the_schema_is_current_and_describes_the_golden_frames():
    published = json.loads((PROTOCOL / "schema.json").read_text())
    assert published == json.loads(json.dumps(schema())), "run `make protocol`"
    validator = jsonschema.Draft202012Validator(published)
    for line in GOLDEN_JSON.splitlines():
        validator.validate(json.loads(line))
    assert not validator.is_valid({"type": "state_changed", "state": 3})


def test_the_spec_names_every_request():
    text = (PROTOCOL / "README.md").read_text()
    assert [tag for tag, kind in targets.KNOWN.items() if issubclass(kind, Request) and f"`{tag}`" not in text] == []


@pytest.mark.parametrize("as_json", [True, False])
def test_unknown_types_fields_and_states_are_read_without_error(as_json):
    encode = msgspec.json.encode if as_json else msgspec.msgpack.encode
    newer = {"type": "state_changed", "state": "dreaming", "previous": "idle", "mood": {"good": True}}
    assert framing.decode(encode(newer), targets.KNOWN, json=as_json) == StateChanged(
        state=State.UNKNOWN, previous=State.IDLE
    )
    assert framing.decode(encode({"type": "news"}), targets.KNOWN, json=as_json) == framing.Unknown(name="news")


@st.composite
def damaged(draw, frames):
    start = draw(st.integers(0, len(frames) - 1))
    data = bytearray(frames[:600] if draw(st.booleans()) else frames[start : start + 600])
    for position, piece in draw(st.lists(st.tuples(st.integers(0, 600), st.binary(max_size=4)), max_size=4)):
        data[position : position + 1] = piece
    return bytes(data)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.binary(max_size=200) | damaged(GOLDEN_JSON) | damaged(GOLDEN_MSGPACK))
def test_any_bytes_give_messages_or_a_clear_error_however_they_are_cut(data):
    targets.wire(data)


PIECES = [
    b"\x1b",
    b"[",
    b"]",
    b"P",
    b"?",
    b";",
    b"\x07",
    b"\x1b\\",
    b"6n",
    b"c",
    b"2026h",
    b"1049h",
    b"u",
    b"\r\n",
    b"\xe6",
]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=60).map(b"".join))
def test_no_output_breaks_the_scanner_or_gets_a_query_past_it(data):
    targets.scanner(data)


def test_the_javascript_subscriber_and_the_socat_example_work(mux):
    node, _, _ = map(needs.program, ("node", "socat", "jq"))
    mux.shell(r"read x; printf '\033]7501;state=blocked\033\\'; cat")
    with subprocess.Popen([node, PROTOCOL / "subscriber.mjs", mux.paths.socket], stdout=subprocess.PIPE) as subscriber:
        assert subscriber.stdout.readline().startswith(b"work\t")
        mux.client.keys("work", "Enter")
        assert any(line.startswith(b"work\tawaiting_confirmation") for line in subscriber.stdout)
        example = (PROTOCOL / "README.md").read_text().split("```sh\n")[1].split("```")[0]
        assert (
            json.loads(subprocess.run(example, shell=True, capture_output=True, check=True).stdout)[0]["name"] == "work"
        )
        mux.run("server", "stop", "--force")
    assert subscriber.returncode == 0
