"""The real agents' usage-limit, login and network errors, their contexts, and Claude Code's own prices.

With CCMUX_SAVE_RECORDINGS=1 the errors are saved in `tests/recordings/AGENT/errors/`. The labels are script-made: they
are what the scripted API answered.
"""

import gzip
import json
import os
import subprocess
import time

import pytest

from ccmux.config.prices import Prices, rate_of, terms_of
from ccmux.events import Usage
from tests.support import ROOT, agents
from tests.support.mock_api import fail, say
from tests.support.mux import wait_for
from tests.support.scoring import RECORDINGS

pytestmark = [pytest.mark.live, pytest.mark.slow]

ZONE = "Asia/Tokyo"
SAVE = os.environ.get("CCMUX_SAVE_RECORDINGS")  # The `mux` fixture replaces the environment.
SIZES = pytest.mark.parametrize("size", [(120, 36), (50, 24)] if SAVE else [(50, 24)], ids="{0[0]}x{0[1]}".format)


def enter(mux, text):
    mux.client.keys("a", f"\x1b[200~{text}\x1b[201~", literal=True)
    mux.expect("a", f"^[❯›].{text}")
    mux.client.keys("a", "Enter")


def shows(mux, **facts):
    def shown():
        info = mux.info("a")
        return {name: getattr(info, name) for name in facts}

    wait_for(lambda: shown() == facts, lambda: f"{facts}, not {shown()}:\n{mux.client.read('a')}")


def meet_errors(mux, api, home, command, size, cases):
    """Each case is a reply, and the state, the kind and the reset that it must give."""
    cast = mux.root / "errors.cast"
    mux.new(*command, name="a", env=home.env | {"TZ": ZONE}, cwd=home.project, size=size, record=str(cast))
    mux.wait("a", "idle")
    labels = []
    for number, (reply, state, kind, resets_at) in enumerate(cases):
        api.script[prompt := f"job-{number}."] = lambda _, reply=reply: [reply]
        enter(mux, prompt)
        wait_for(lambda prompt=prompt: any(prompt in each for each in api.prompts))
        labels.append({"state": state, "error_kind": kind, "resets_at": resets_at})
        shows(mux, **labels[-1])
        if resets_at:
            assert " resets " in mux.run("ls").stdout
        if SAVE:
            time.sleep(1.5)  # The screen is recorded at rest too.
    if SAVE:
        end = b'[%f, "o", ""]\n' % (time.time() - json.loads(cast.read_text().partition("\n")[0])["timestamp"])
        lines = [line for line in cast.read_bytes().splitlines(keepends=True) if b', "m", "' not in line[:24]]
        path = RECORDINGS / command[0] / "errors" / f"{size[0]}x{size[1]}.cast.gz"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(b"".join([*lines, end]), mtime=0))
        path.with_name(f"{size[0]}x{size[1]}.labels.json").write_text(
            json.dumps({"zone": ZONE, "turns": labels}) + "\n"
        )


@pytest.mark.long
@SIZES
def test_claudes_errors_have_their_kind_and_reset(mux, api, claude, size):
    def limit(resets_at, claim):
        fields = {"status": "rejected", "reset": resets_at, "representative-claim": claim}
        return fail(429, {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()})

    # Only a subscription has usage limits.
    claude.env["CLAUDE_CODE_OAUTH_TOKEN"] = claude.env.pop("ANTHROPIC_API_KEY")
    claude.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    soon, later = int(time.time()) + 7300, int(time.time()) + 4 * 86400
    cases = [
        (fail(401), "error", "login", None),
        (fail(0), "error", "network", None),
        (fail(429), "error", "other", None),
        (fail(400, message="Your credit balance is too low to access the API."), "error", "usage_limit", None),
        (say("It said:\n\nYou've hit your 5-hour limit · resets 3pm"), "idle", None, None),
        (limit(soon, "five_hour"), "error", "usage_limit", soon),
        (say("Back."), "idle", None, None),
        (limit(later, "seven_day"), "awaiting_confirmation", None, later),
    ]
    meet_errors(mux, api, claude, ["claude"], size, cases)
    mux.client.keys("a", "Escape")
    shows(mux, state="error", error_kind="usage_limit", resets_at=later)


@pytest.mark.long
@SIZES
def test_codexs_errors_have_their_kind_and_reset(mux, openai, codex, size):
    def limit(resets_at, headers=None):
        return fail(429, headers, type="usage_limit_reached", plan_type="plus", resets_at=resets_at)

    soon, later = int(time.time()) // 60 * 60 + 7300, int(time.time()) // 60 * 60 + 4 * 86400
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": soon}
    cases = [
        (fail(401), "error", "login", None),
        (fail(429), "error", "other", None),
        (fail(429, type="insufficient_quota", code="insufficient_quota"), "error", "usage_limit", None),
        (limit(later), "error", "usage_limit", later),
        (say("It said:\n\n■ You've hit your usage limit. Try again at 3:00 PM."), "idle", None, None),
        (
            limit(soon, {f"x-codex-primary-{name}": value for name, value in window.items()}),
            "error",
            "usage_limit",
            soon,
        ),
        (fail(0), "error", "network", None),
    ]
    meet_errors(mux, openai, codex, ["codex", "--no-daemon"], size, cases)


@pytest.mark.long
def test_claudes_context_falls_while_its_cost_stays_and_a_fork_counts_once(mux, api, claude):
    def turn(name="a"):
        mux.client.send(name, "job-1.", wait=True)
        wait_for(lambda: mux.json("usage")["total"]["usage"] == api.usage, lambda: (mux.json("usage"), api.usage))
        return Usage(**api.replies[-1])

    api.script["job-1."] = lambda _: [say("Done.")]
    mux.new("claude", name="a", env=claude.env, cwd=claude.project)
    reply = turn()
    shows(mux, context_tokens=(full := reply.total - reply.output_tokens), context_window=1_000_000)
    assert "1%" in mux.run("ls").stdout.split()
    mux.client.send("a", "/compact", wait=True)
    wait_for(lambda: 0 < mux.info("a").context_tokens < full)
    for command in ("/branch", "/clear"):
        turn()
        before = mux.info("a")
        enter(mux, command)
        wait_for(lambda before=before: mux.info("a").session_id != before.session_id)
    shows(mux, context_tokens=0, usage=before.usage, cost=before.cost)
    turn()
    shows(mux, usage=Usage(**api.usage), cost=mux.json("usage")["total"]["cost"])
    fork = ["--resume", mux.info("a").session_id, "--fork-session"]
    mux.new("claude", *fork, name="b", env=claude.env, cwd=claude.project)
    turn("b")


@pytest.mark.long
def test_codexs_context_falls_and_its_tokens_follow_an_edited_prompt(mux, openai, codex):
    def turn(text):
        assert mux.client.send("a", text, wait=True).answer == text.upper()
        shows(mux, usage=Usage(**openai.usage), context_tokens=Usage(**openai.replies[-1]).total)

    openai.script["job"] = lambda prompt: [say(prompt.upper())]
    mux.new("codex", "--no-daemon", name="a", env=codex.env, cwd=codex.project)
    turn("job one")
    turn("job two")
    assert mux.info("a").context_window > 100_000
    mux.client.keys("a", "Escape")
    mux.expect("a", "(?i)esc again")
    mux.client.keys("a", "Escape")
    mux.expect("a", "rewind")
    mux.client.keys("a", "Enter")
    mux.expect("a", "reverted")
    mux.client.keys("a", "C-u")
    mux.expect("a", "Ask Codex")
    openai.report = {"input_tokens": 60_000}
    turn("job three")
    full, openai.report = mux.info("a").context_tokens, {}
    mux.client.send("a", "/compact", wait=True)
    wait_for(lambda: 0 < mux.info("a").context_tokens < full, lambda: (full, mux.info("a"), mux.client.read("a")))
    shows(mux, usage=Usage(**openai.usage))
    enter(mux, "/clear")
    shows(mux, context_tokens=0, usage=Usage(**openai.usage))
    turn("job four")


LISTED = [model for model in json.loads((ROOT / "ccmux/prices.json").read_text()) if model.startswith("claude-")]


@pytest.mark.parametrize(
    "model", LISTED if os.environ.get("CCMUX_ALL_PRICES") else ["claude-haiku-5-5", "claude-opus-5-5"]
)
def test_a_list_price_and_window_are_claude_codes_own(api, claude, model):
    usage, speed = Usage(1_003, 20_011, 50_021, 70_001), "fast" if "fast" in terms_of(model).speeds else None
    api.script["job"] = [[say("Done.")]]
    api.report = {name: getattr(usage, name) for name in Usage.__struct_fields__} | {"speed": speed}
    command = [agents.agent_program("claude"), "-p", "job", "--model", model, "--output-format", "json"]
    env = claude.env | {"CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1"}
    done = subprocess.run(command, env=env, cwd=claude.project, input=b"", capture_output=True, check=True, timeout=60)
    own = json.loads(done.stdout)["modelUsage"][model]
    assert own["costUSD"] == pytest.approx(Prices().cost(model, usage, rate=rate_of(model, usage, speed)))
    assert own["contextWindow"] == terms_of(model).context_window
