import os

import pytest

from ccmux.events import Gap, SessionRenamed
from ccmux_server.events.log import EventLog
from ccmux_server.events.segments import Segments
from ccmux_server.system.health import Problems


@pytest.fixture
def open_log(tmp_path):
    return lambda: EventLog(Segments(str(tmp_path), size=1000, count=3), Problems(), lambda memo: None)


def publish(log, count):
    for _ in range(count):
        log.publish(SessionRenamed(session="b", uid="u", previous="a"))


def read_all(log, seq):
    events = []
    while more := log.after(events[-1].seq if events else seq):
        events += more
    return events


def test_what_was_rotated_out_is_a_gap_and_the_disk_stays_bounded(open_log, tmp_path):
    first = open_log()
    publish(first, 200)
    log = open_log()
    assert (log.log_id, log.seq) == (first.log_id, 200)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 3000
    gap, *kept = read_all(log, 5)
    assert (type(gap), gap.first, gap.last) == (Gap, 6, kept[0].seq - 1)
    assert [event.seq for event in kept] == list(range(kept[0].seq, 201))
    for seq in range(kept[0].seq, 201):
        assert [event.seq for event in read_all(log, seq)] == list(range(seq + 1, 201))


def test_a_damaged_line_is_a_gap_of_one(open_log, tmp_path):
    publish(open_log(), 3)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes().replace(b'"seq":2', b"\0\0\0"))
    assert [(type(event), event.seq) for event in read_all(open_log(), 0)] == [
        (SessionRenamed, 1),
        (Gap, 2),
        (SessionRenamed, 3),
    ]


def test_a_file_cut_at_any_byte_keeps_its_whole_events(open_log, tmp_path):
    publish(open_log(), 3)
    (path,) = tmp_path.iterdir()
    data = path.read_bytes()
    for size in range(data.index(b'"seq":2'), len(data)):
        path.write_bytes(data[:size])
        publish(open_log(), 1)
        assert [event.seq for event in read_all(open_log(), 0)] == list(range(1, data[:size].count(b"\n") + 1))


def test_a_log_that_is_deleted_under_the_server_goes_on(open_log, tmp_path):
    log = open_log()
    publish(log, 2)
    os.unlink(next(tmp_path.iterdir()))
    publish(log, 1)
    assert [(type(event), event.seq) for event in read_all(open_log(), 0)] == [(Gap, 2), (SessionRenamed, 3)]


def test_listeners_hear_events_in_order_even_if_one_publishes(open_log):
    log, heard = open_log(), []
    log.listeners += [lambda event: event.seq == 1 and publish(log, 1), lambda event: heard.append(event.seq)]
    publish(log, 1)
    assert heard == [1, 2]
