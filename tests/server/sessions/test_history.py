"""`ccmux log` and `ccmux search`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ccmux.errors import CcmuxError, NotFound
from tests.support.mux import wait_for
from tests.support.transcripts import TURN_END, append, reply, tool_result, user

CLAUDE = r"""
mkdir -p ~/.claude/sessions
printf '{"sessionId": "c1", "cwd": "/demo"}' > ~/.claude/sessions/$$.json
printf '\033[?1049h* The **walrus** is fixed.\r\nonly on the screen: walrus\r\n'
read line
"""


def call(name, **arguments):
    line = reply(name)
    line["message"]["content"] = [{"type": "tool_use", "id": name, "name": name, "input": arguments}]
    return line


@pytest.mark.slow
@pytest.mark.long
def test_a_conversation_is_printed_and_searched_even_with_no_server(mux):
    transcript = mux.home / ".claude/projects/-demo/c1.jsonl"
    append(
        transcript,
        user("fix the walrus\nplease"),
        call("Bash", description="Test it", command="make\n  test"),
        tool_result(),
        call("Edit", old_string="a", file_path="calc.py"),
        reply("sub", "a subagent's walrus", isSidechain=True),
        reply("m1", "The walrus is fixed.\n\x1b]0;title\x07Bye."),
        TURN_END,
    )
    mux.new(str(mux.script("claude", CLAUDE)), name="a", agent="claude")
    wait_for(lambda: mux.info("a").session_id)
    printed = (
        "> fix the walrus\n> please\n\n* Bash: make test\n* Edit: calc.py\n\nThe walrus is fixed.\n ]0;title Bye.\n"
    )
    assert mux.run("log", "a").stdout == printed

    mux.expect("a", "only on the screen")
    assert [(one["source"], one["line"], one["kind"]) for one in mux.json("search", "walrus")] == [
        ("conversation", 1, "prompt"),
        ("conversation", 7, "answer"),
        ("screen", 2, None),
    ]

    append(transcript, user("again"), user("[Request interrupted by user]"))
    last = mux.client.log("a", last=2)
    assert ([entry.kind for entry in last.entries], last.complete) == (["prompt", "interrupted"], False)
    assert len(mux.client.log("a").entries) == 6

    mux.run("server", "stop", "--force")
    assert mux.json("log", "a", "--last", "2")[0]["text"] == "again"
    assert mux.run("search", "walrus is").stdout == "a: The walrus is fixed.\n"
    transcript.unlink()
    assert "is empty, or is not there" in mux.run("log", "a").stderr


def test_search_reads_the_history_of_running_and_ended_sessions(mux):
    mux.new("sh", "-c", r"printf 'a \033[31mNeedle\033[m (x) %090d end\n' 0; seq 300", name="over", size=(40, 5))
    mux.new("sh", "-c", "printf '%0900d needle %0900d\n' 0 0; echo ready; cat", name="live")
    mux.wait("over", "exited")
    mux.expect("live", "ready")
    search = mux.client.search

    first, second = search("needle").matches
    assert (first.session, first.line, first.text) == ("over", 1, f"a Needle (x) {0:090} end")
    assert (second.text[second.start : second.end], len(second.text)) == ("needle", 502)
    assert [one.session for one in search("Needle").matches] == ["over"]
    assert [one.session for one in search("needle", ignore_case=False).matches] == ["live"]
    assert len(search(r"needle\W").matches) == 2
    assert search("e (x)", literal=True).matches
    assert not search("e (x)").matches
    assert [one.session for one in search("needle", sessions="live").matches] == ["live"]

    few = search(r"^\d+$", limit=2)
    assert ([one.text for one in few.matches], few.complete) == (["299", "300"], False)
    assert "over has earlier matches" in few.problems[0]

    for pattern, cause in [("(", "no regex"), ("", "1 to 1000"), ("((a{999}){999}){999}", "repeats a part")]:
        with pytest.raises(CcmuxError, match=cause):
            search(pattern)
    with pytest.raises(NotFound):
        search("x", sessions=["nobody"])
    assert mux.run("search", "nowhere", "--json", code=1).stdout == "[]\n"
    words = {"_CCMUX_COMPLETE": "bash_complete", "COMP_WORDS": "ccmux search x --session l", "COMP_CWORD": "4"}
    assert mux.run(env=words).stdout == "plain,live\n"
    assert "ccmux read live --history" in mux.refusal("log", "live")


@pytest.mark.slow
def test_a_slow_pattern_is_refused_and_the_server_answers_meanwhile(mux):
    mux.new("sh", "-c", "printf '%060d!\n' 0; cat", name="a")
    mux.expect("a", "!")
    answers = 0
    with ThreadPoolExecutor() as threads:
        search = threads.submit(mux.client.search, r"^(0|00)+\1$")
        while not search.done():
            answers += bool(mux.client.ls())
    assert "took over 1 s on one line" in str(search.exception())
    assert answers > 50


@pytest.mark.slow
@pytest.mark.parametrize("alternate", ["", r"printf '\033[?1049h';"])
def test_a_long_history_is_searched_whole_while_its_program_goes_on_printing(mux, alternate):
    name = mux.shell(f"seq -f 'row %g' 9000; {alternate} while :; do printf '\\rbusy'; sleep 0.002; done")
    mux.expect(name, "busy")
    rows = [one.text for one in mux.client.search("^row", limit=10_000).matches]
    assert len(rows) > 8900 and rows == [f"row {n + 1}" for n in range(len(rows))]
    mux.client.keys(name, "typed")
    mux.expect(name, "typed|busy.")
