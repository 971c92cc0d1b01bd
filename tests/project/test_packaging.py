"""An installed ccmux does the main job away from its source."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, agents
from tests.support.mock_api import MockApi, say
from tests.support.repository import git

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Only the installers get this, for their index settings. ccmux and the agent get the test's own.
INSTALLERS_ENV = dict(os.environ)


def install(*command):
    done = subprocess.run(command, env=INSTALLERS_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.fixture
def clone(mux):
    listed = git(ROOT, "-c", f"safe.directory={ROOT}", "ls-files", "--cached", "--others", "--exclude-standard")
    for name in listed.splitlines():
        if not name.startswith("tests/") and (ROOT / name).is_file():
            (mux.root / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, mux.root / "clone" / name)
    for words in (["init"], ["add", "."], ["commit", "-m", "copy"]):
        git(mux.root / "clone", *words)
    return mux.root / "clone"


@pytest.mark.live
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.long
def test_an_install_runs_claude_from_another_folder(mux, clone, source):
    with MockApi({"say hello": [[say("Hello from the API.")]]}) as api:
        env, project = agents.claude_home(mux.root / "agent", api.url)
        venv = mux.root / "venv"
        install(sys.executable, "-m", "venv", venv)
        if source == "wheel":
            install(sys.executable, "-m", "build", "--wheel", clone)
            (wanted,) = (clone / "dist").glob("*.whl")
        else:
            wanted = f"ccmux-pty[fast] @ git+file://localhost{clone}"
        install(venv / "bin/pip", "install", "--no-compile", wanted)
        shutil.rmtree(clone)

        def ccmux(*words):
            whole = {"CCMUX_HOME": mux.env["CCMUX_HOME"], **env}
            done = subprocess.run([venv / "bin/ccmux", *words], env=whole, cwd=project, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        ccmux("new", "-d", "claude")
        assert ccmux("send", "demo", "say hello", "--wait", "--timeout", "60") == "Hello from the API.\n"
        (listed,) = json.loads(ccmux("ls", "--json"))
        assert (listed["agent"], listed["model"], listed["cost"] > 0) == ("claude", api.model, True)
        assert "hook" in [one["source"] for one in json.loads(ccmux("explain", "demo", "--json"))["evidence"]]
        assert json.loads(ccmux("server", "status", "--json"))["engine"] == {"wheel": "pyte", "git": "ghostty"}[source]
        assert all(agent in ccmux("rules", "list") for agent in ("claude", "codex", "aider", "gemini", "opencode"))
        assert list(venv.glob("lib/*/site-packages/ccmux_client/demo/**/*.cast.gz"))
        assert list(venv.glob("lib/*/site-packages/ccmux_client/py.typed"))
        (installed,), page = venv.glob("lib/*/site-packages"), ROOT / "ccmux_client/web/page"
        assert [path for path in page.rglob("*") if not (installed / path.relative_to(ROOT)).exists()] == []
        refused = subprocess.run([venv / "bin/ccmux", "web"], env=env, capture_output=True, text=True)
        assert (refused.returncode, "`web` extra" in refused.stderr) == (1, True)
