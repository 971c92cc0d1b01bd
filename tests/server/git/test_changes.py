"""A patch is handled in parts, which may be cut anywhere."""

import trio

from ccmux.base.text import from_wire
from ccmux.wire import framing
from ccmux.wire.worktrees import Changes
from ccmux_server.git import changes, process
from ccmux_server.git.command import Git
from ccmux_server.system import timing
from tests.support.repository import git, make_repository


def test_a_patch_that_is_read_in_tiny_parts_arrives_whole_with_the_lines_of_each_file(mux, monkeypatch):
    repository = make_repository(mux.root / "repository")
    contents = {"a": b"diff --git a/x b/x\n\ndiff --git \n", "b": "größer 漢字\n".encode() + b"\xff\xe6", "c": b""}
    for name, content in contents.items():
        (repository / name).write_bytes(content)
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Add files")

    for size in (1, 5, 12, 13, 1 << 16):
        monkeypatch.setattr(process, "_READ_BYTES", size)
        reply = trio.run(lambda: changes.compare(Git(str(repository), mux.env), "HEAD~", "HEAD", patch=True))
        for json in (False, True):
            unframer = framing.Unframer(1 << 20, json)
            unframer.feed(b"".join(framing.encode_in_parts(reply, "patch", json=json)))
            got = framing.decode(unframer.next(), framing.kinds([Changes]), json=json)
            assert [(one.path, one.patch_lines) for one in got.files] == [("a", 9), ("b", 9), ("c", 3)]
            assert got.patch.count("\n") == 21
            assert "\n+größer 漢字\n+\udcff\udce6\n" in from_wire(got.patch)


def test_other_tasks_run_while_items_are_collected(monkeypatch):
    monkeypatch.setattr(timing, "_STEP_S", -1)
    turns = []

    async def take_turns():
        while True:
            turns.append(None)
            await trio.lowlevel.checkpoint()

    async def collect():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(take_turns)
            seen = await timing.collect_in_steps(len(turns) for _ in range(20))
            nursery.cancel_scope.cancel()
        return seen

    assert len(set(trio.run(collect))) >= 10
