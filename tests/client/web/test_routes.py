"""Who may call what, over real HTTP."""

import contextlib
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from ccmux.events import DialogAnswered, PromptSent
from ccmux_client.web.app import DEVICE_ROUTES, MAX_BODY_BYTES
from ccmux_client.web.pairing import MAX_WRONG_CODES_A_MINUTE
from tests.support import needs
from tests.support.asker import start_asker
from tests.support.fake_agent import Fake
from tests.support.manual import blocks, run_block
from tests.support.mux import wait_for
from tests.support.sshd import Sshd
from tests.support.web import Web, make_certificate


def told(mux, kind):
    return [event for event in mux.client.events(since=0, follow=False) if isinstance(event, kind)]


def next_message(stream):
    line, _ = stream.readline(), stream.readline()
    return json.loads(line.removeprefix(b"data: ")) if line else None


def until_sent(stream, text):
    while text not in json.dumps(message := next_message(stream)):
        assert message


def test_every_route_refuses_no_token_a_revoked_one_and_a_change_by_a_read_only_one(mux):
    agent = Fake.start(mux)
    mux.client.send("a", "run ls")
    asking, web = mux.wait("a", "awaiting_confirmation"), Web(mux)
    (full, _), (read_only, _), (revoked, revoked_id) = web.pair(), web.pair(read_only=True), web.pair()
    mux.run("web", "revoke", revoked_id)
    body = {"id": asking.confirmation.id, "option": 1, "text": "hello", "seconds": 5}
    before, keys = mux.health().seq, agent.keys

    assert len(DEVICE_ROUTES) >= 16
    for route in DEVICE_ROUTES:
        path = route.path.format(uid=asking.uid, id="1")
        for method in ("GET", "POST", "PUT", "DELETE"):
            for token in (None, "", "wrong", revoked):
                assert web.call(method, path, body, token)[0] == 401, (method, path)
            for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "null"}):
                assert web.call(method, path, body, full, headers)[0] == 403, (method, path)
            assert web.call(method, path, body, full, {"Sec-Fetch-Site": "same-site"})[0] == 403
            if method != "GET":
                assert web.call(method, path, body, read_only)[1]["code"] == "read_only", path
        # The session is in no repository, and has no task.
        served = (404,) if "/api/tasks/" in path else (200, 409)
        assert web.call("GET", path, None, read_only)[0] in (served if "GET" in route.methods else (404, 405)), path
    assert (mux.health().seq, agent.keys) == (before, keys)

    assert web.call("GET", "/api/sessions", token=read_only) == (200, mux.json("ls"))
    for path in ("/api/unknown", "/api", "/%61pi/sessions"):
        assert web.call("GET", path)[0] == 401
    for path in ("/../app.py", "/%2e%2e/app.py", "//api/sessions", "/js/"):
        assert web.call("GET", path)[0] == 404
    assert web.call("GET", "/", headers={"Host": "evil.example"})[0] == 403
    with web.open("GET", "/") as response:
        assert "default-src 'none'" in (policy := response.headers["Content-Security-Policy"])
        assert "unsafe" not in policy
    web.stop()


@pytest.mark.slow
def test_a_code_pairs_once_and_the_device_is_named_in_what_it_causes(mux):
    agent, web = Fake.start(mux), Web(mux)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#pair=\w{16}", web.link)
    with web.open("POST", "/api/pair", {"code": web.code, "name": "my\x1b[2Jphone"}) as response:
        token = json.load(response)["token"]
        assert "Set-Cookie" not in response.headers
    assert web.call("POST", "/api/pair", {"code": web.code})[0] == 401
    (device,) = mux.json("web", "devices")
    assert (device["name"], device["read_only"]) == ("my [2Jphone", False)
    stored = Path(mux.paths.state, "web/devices.json")
    assert (token in stored.read_text(), stored.stat().st_mode & 0o777) == (False, 0o600)

    def post(name, body):
        path = f"/api/sessions/{mux.info('a').uid}/{name}"
        return web.call("POST", path, body, token, {"Origin": web.url})[0]

    assert post("send", {"text": "run ls rm", "id": "p1"}) == post("send", {"text": "run ls rm", "id": "p1"}) == 200
    first = mux.wait("a", "awaiting_confirmation").confirmation.id
    for wrong in ({}, {"id": ""}, {"id": None}, {"id": 7}, b"{", b"\xff", b"[" * 100_000):
        assert post("approve", wrong) == 400
    assert post("answer", {"id": first, "option": 10**30}) == 400
    assert post("approve", {"id": first}) == 200
    second = wait_for(lambda: mux.info("a").confirmation).id
    assert [post(name, {"id": first, "option": 1}) for name in ("approve", "deny", "answer")] == [409] * 3
    assert post("deny", {"id": second}) == 200
    assert agent.log == ["run ls rm", "Run ls? Yes", "Run rm? No"]
    assert [event.by for event in told(mux, PromptSent | DialogAnswered)] == [f"device:{device['id']}"] * 3
    assert web.call("POST", "/api/sessions/nobody/deny", {"id": second}, token)[0] == 404

    assert web.call("POST", "/api/pair", {"code": "x" * 5000})[0] == 413
    attempts = [web.call("POST", "/api/pair", {"code": "wrong"})[0] for _ in range(MAX_WRONG_CODES_A_MINUTE)]
    assert attempts == [401] * (MAX_WRONG_CODES_A_MINUTE - 1) + [429]
    assert web.call("POST", "/api/pair", {"code": web.new_code()})[0] == 429
    web.stop()

    # Hypercorn may log an error of its own when a client leaves with its body unsent, so this server's log is not read.
    too_long = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    assert Web(mux).call("POST", f"/api/sessions/{mux.info('a').uid}/send", b"", token, too_long)[0] == 413


@pytest.mark.slow
def test_revoking_a_device_ends_its_stream_and_takes_back_its_waiting_prompt(mux):
    agent, web = Fake.start(mux), Web(mux)
    mux.client.send("a", "hold go")
    (token, id), uid = web.pair(), mux.info("a").uid
    answers = []
    with web.open("GET", f"/api/stream?screen={uid}", token=token) as stream:
        until_sent(stream, "working")
        clients = mux.health().clients
        prompt = "POST", f"/api/sessions/{uid}/send", {"text": "never", "id": "p1"}, token
        (sender := threading.Thread(target=lambda: answers.append(web.call(*prompt)[0]))).start()
        wait_for(lambda: mux.health().clients > clients, "the prompt's connection")
        assert id in mux.run("web", "revoke", id).stdout
        mux.client.rename("a", "secret")
        assert b"secret" not in stream.read()
    sender.join()
    agent.let("go")
    mux.client.send("secret", "last", wait=True)
    assert (agent.log, answers) == (["hold go", "last"], [503])
    assert "no device has the id" in mux.refusal("web", "revoke", id)


@pytest.mark.slow
def test_a_request_on_another_host_is_answered_and_a_lost_host_is_out_of_date(mux):
    with contextlib.closing(Sshd(mux)) as sshd:
        sshd.start()
        asking = start_asker(sshd.far, "there", "make test")
        mux.configure("hosts: box")
        web = Web(mux)
        token, id = web.pair()
        with web.open("GET", "/api/stream", token=token) as stream:
            until_sent(stream, "box:there asks for permission")
            assert web.call("GET", "/api/sessions", token=token) == (200, mux.json("ls"))
            path = f"/api/sessions/{asking.uid}/approve"
            assert web.call("POST", path, {"id": asking.confirmation.id}, token)[0] == 200
            assert [event.by for event in told(sshd.far, DialogAnswered)] == [f"device:{id}"]
            with web.open("GET", f"/api/stream?screen={asking.uid}", token=token) as with_screen:
                until_sent(with_screen, "make test got 1")
            sshd.kill()
            until_sent(stream, '"stale": true')
        assert web.call("POST", path, {"id": "any"}, token)[0] == 503
        web.stop()


@pytest.mark.slow
@pytest.mark.long
def test_the_manuals_example_lists_the_sessions(mux):
    mux.new("cat", name="api")
    (mux.bin / "curl").symlink_to(needs.program("curl"))
    web = Web(mux)
    (example,) = blocks("docs/web.md", "sh")
    assert run_block(mux, example) == "api\n"
    web.stop()


@pytest.mark.slow
def test_behind_a_proxy_the_link_is_for_its_address(mux):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "Address already in use" in mux.refusal("web", "--listen", listen)
    assert "start `ccmux web` first" in mux.refusal("web", "pair")
    web = Web(mux, "--url", "https://Desk.example.com:443/", listen=listen)
    link = mux.run("web", "pair", "--read-only").stdout.splitlines()[0]
    assert web.url == link.partition("/#")[0] == "https://desk.example.com"
    proxied = {"Host": "desk.example.com", "Origin": web.url}
    assert web.call("POST", "/api/pair", {"code": link.partition("=")[2]}, headers=proxied)[0] == 200
    assert "read-only" in mux.run("web", "devices").stdout
    assert web.call("GET", "/", headers=proxied | {"Origin": "http://desk.example.com"})[0] == 403


@pytest.mark.slow
def test_with_a_certificate_it_serves_https(mux):
    cert, key = make_certificate(mux.root)
    assert "not a certificate and its key" in mux.refusal("web", "--cert", key, "--key", key)
    web = Web(mux, "--cert", cert, "--key", key)
    assert web.url.startswith("https://127.0.0.1:")
    connection = HTTPSConnection(web.address, context=ssl.create_default_context(cafile=cert))
    connection.request("POST", "/api/pair", json.dumps({"code": web.code}))
    assert connection.getresponse().status == 200
    connection.close()
    web.stop()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["web", "demo --web"])
def test_without_the_extra_it_says_how_to_get_it(mux, command):
    program = "import sys; sys.modules['hypercorn'] = None; from ccmux_client.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *command.split()], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "its `web` extra, as by `pipx install" in done.stderr


@pytest.mark.slow
def test_an_agent_that_is_killed_in_mid_turn_comes_first_among_25_sessions(mux):
    for number in range(24):
        mux.client.new("cat", name=f"other-{number}", cwd=mux.folder, env=mux.env)
    Fake.start(mux, name="z")
    mux.client.send("z", "hold go")
    os.kill((info := mux.info("z")).pid, signal.SIGKILL)
    wait_for(lambda: mux.info("z").attention == "failed")
    web = Web(mux)
    with web.open("GET", "/api/stream", token=web.pair()[0]) as stream:
        while len((message := next_message(stream)).get("sessions", ())) < 25:
            pass
    assert message["layout"]["urgent"] == [info.uid]
    assert [button["label"] for button in message["sessions"][info.uid]["buttons"]] == ["Resume"]
