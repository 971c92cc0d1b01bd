"""Push notifications, against a stand-in for ntfy."""

import contextlib
import socket
import subprocess
from collections import Counter
from pathlib import Path

import msgspec
import psutil
import pytest

from ccmux.config.settings import load_config
from ccmux.errors import CcmuxError
from ccmux.events import Alert
from ccmux.formats.web_address import write_web_url
from ccmux.wire.preview import Look, MarkTaskSeen
from ccmux_server.alerts import push
from tests.server.alerts.test_attention import failing_task
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.ntfy import TOPIC, Ntfy
from tests.support.puppet import Puppet


@pytest.mark.slow
def test_a_request_is_pushed_once_with_a_link_and_without_its_command(mux):
    with Ntfy() as ntfy:
        mux.configure(f"notify: {{urls: '{ntfy.url}'}}")
        write_web_url(mux.paths, "https://desk.example.com")
        puppet = Puppet(mux, "api")
        puppet.says("blocked", "rm -r build")
        link = f"https://desk.example.com/#/session/{puppet.uid}?request={puppet.info.confirmation.id}"
        pushed = {"topic": TOPIC, "title": "ccmux: api", "message": f"needs input\n{link}", "click": link, "icon": None}
        assert ntfy.wait(1) == pushed

        mux.configure(f"notify: {{urls: ['{ntfy.url}'], details: true, web_url: 'https://other.example.com/'}}")
        mux.crash_server()
        puppet.says("error", "<b>no credit</b>")
        assert ntfy.wait(2)["message"] == f"failed: <b>no credit</b>\nhttps://other.example.com/#/session/{puppet.uid}"
        assert len(ntfy.published) == 2


def test_a_look_holds_alerts_back_until_it_is_ended_or_runs_out(mux):
    puppet = Puppet(mux, "api")
    for request, looks in (("watched", [60]), ("left", [60, 0]), ("ran out", [1e-6])):
        for seconds in looks:
            mux.request(Look(session="api", seconds=seconds))
        puppet.says("blocked", request)
        puppet.says("working")
    alerts = [event.text for event in mux.client.events(since=0, follow=False) if isinstance(event, Alert)]
    assert alerts == ["needs input: left", "needs input: ran out"]
    with pytest.raises(CcmuxError, match="from 0 to 60 seconds"):
        mux.request(Look(session="api", seconds=61))


@pytest.mark.slow
@pytest.mark.long
def test_a_service_that_fails_or_hangs_delays_no_other_and_doctor_names_it_without_its_url(mux):
    with Ntfy(None) as hanging, Ntfy(403) as refusing, Ntfy() as working:
        urls = [f"{hanging.url}&rto=3", refusing.url, working.url, f"nonsense://{TOPIC}"]
        mux.configure(f"notify: {{urls: {urls}}}")
        puppet = Puppet(mux, "api")
        puppet.says("blocked")
        hanging.wait(1)
        command_lines = []
        for child in psutil.Process(mux.health().pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):  # those of the other services end at any moment
                command_lines.append(child.cmdline())
        assert working.wait(1)["message"] == "needs input"
        wait_for(lambda: len(mux.health().problems) == 3, mux.health)
        report = mux.run("doctor", code=1).stdout
        assert "entry 1 of notify.urls (ntfy) exited with 1 (the service did not answer, and may have it)" in report
        assert "entry 2 of notify.urls (ntfy) exited with 1 (the service answered with status 403)" in report
        assert "Apprise does not understand entry 4 of notify.urls (nonsense)" in report
        stored = [path.read_text() for path in Path(mux.paths.state).rglob("*") if path.suffix in (".log", ".jsonl")]
        assert "notify.urls" in "".join(stored)
        assert TOPIC not in f"{report} {stored} {command_lines}"

        mux.configure(f"notify: {{urls: ['{refusing.url}']}}")
        wait_for(lambda: len(mux.health().problems) == 1, mux.health)
        refusing.status = 200
        puppet.says("error")
        wait_for(lambda: not mux.health().problems, mux.health)


# Stands in for the push program. Once the test lets it, the first try of each push fails.
_FAILS_ONCE = r"""
about=$(sed 's/.*"ccmux: \([a-z]*\)","body":"\([a-z]*\).*/\1-\2/')
echo $about >> tries
mkdir $about || exit 0
until [ -e go ]; do sleep 0.05; done
echo down >&2"""


@pytest.mark.slow
def test_a_failed_push_is_sent_again_only_while_the_user_has_not_dealt_with_it(mux):
    program = mux.script("push", f"cd {mux.root}{_FAILS_ONCE}; exit {push.WORTH_ANOTHER_TRY}")
    mux.patch_server(
        f"from ccmux_server.alerts import notifier, push; push.COMMAND = [{str(program)!r}]\n"
        "notifier._FIRST_RETRY_S, notifier.MAX_RUNNING_COMMANDS = 0, 1"
    )
    mux.configure("notify: {urls: 'json://127.0.0.1'}")
    (tries := mux.root / "tries").touch()
    answered, seen, waiting, broken = (Puppet(mux, name) for name in ("answered", "seen", "waiting", "broken"))
    answered.says("blocked")
    seen.says("error")
    waiting.says("blocked")
    tasks = [failing_task(mux, Fake.start(mux, name=name).name) for name in ("dismissed", "unchecked")]
    broken.says("error")
    answered.says("working")
    mux.request(Look(session="seen", seconds=60))
    mux.request(MarkTaskSeen(id=tasks[0].id))
    (mux.root / "go").touch()
    wait_for(lambda: tries.read_text().count("broken") == 2, tries.read_text)
    counts = Counter(about for about in tries.read_text().split() if not about.endswith("-finished"))
    once, twice = (
        ("answered-needs", "seen-failed", "dismissed-failed"),
        ("waiting-needs", "unchecked-failed", "broken-failed"),
    )
    assert counts == dict.fromkeys(once, 1) | dict.fromkeys(twice, 2)


def outcome_of(url):
    """Of the program that sends one push: whether it asks for another try, and what it says."""
    message = push.Push(url=url, title="ccmux: api", body="failed", page="http://127.0.0.1", route="/")
    done = subprocess.run(push.COMMAND, input=msgspec.json.encode(message), capture_output=True, env={})
    return done.returncode == push.WORTH_ANOTHER_TRY, done.stderr.decode().strip()


@pytest.mark.slow
@pytest.mark.long
def test_a_service_that_answers_after_five_seconds_has_been_reached():
    with Ntfy(delay=5) as ntfy:
        assert outcome_of(ntfy.url) == (False, "")
        assert len(ntfy.published) == 1


@pytest.mark.slow
@pytest.mark.long
def test_only_a_push_that_is_known_not_to_have_arrived_is_worth_another_try():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert outcome_of(f"json://127.0.0.1:{closed.getsockname()[1]}") == (True, "the service was not reached")
    with Ntfy("hang up") as ntfy:
        assert outcome_of(ntfy.url) == (False, "the service did not answer, and may have it")
        ntfy.status = 504
        assert outcome_of(ntfy.url) == (False, "the service answered with status 504")
        ntfy.status = lambda published: 200 if published["topic"] == TOPIC else 503
        assert outcome_of(ntfy.url.replace("?", "/second?")) == (False, "the service answered with status 503")


@pytest.mark.parametrize(
    "notify",
    [
        f"{{urls: ntfy.sh/{TOPIC}}}",
        f"{{urls: 'ntfy://a ntfy://{TOPIC}'}}",
        f"ntfy://{TOPIC}",
        f"{{url: ntfy://{TOPIC}}}",
    ],
)
def test_a_mistake_in_the_config_is_named_without_the_url(mux, notify):
    mux.configure(f"notify: {notify}")
    with pytest.raises(CcmuxError, match="line 1: notify") as error:
        load_config(mux.paths)
    assert TOPIC not in str(error.value)
