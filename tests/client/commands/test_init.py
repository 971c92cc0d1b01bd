"""What `ccmux init` proposes, when it writes, and that its commands work."""

import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import yaml

from ccmux.config.project import parse_commands
from ccmux.errors import CheckFailed
from ccmux_client.proposals.files import propose_commands, propose_included
from ccmux_client.proposals.source import SourceTree
from tests.support import needs
from tests.support.repository import commit, git

PYTEST = {"tests/test_a.py": "def test_a(): pass"}
UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): import calc; assert calc.TWO == 2\n"
PIP = "python3 -m venv .venv\n.venv/bin/python -m pip install "


def package(test="node --test", **more):
    return {"package.json": json.dumps({"scripts": {"test": test}, "dependencies": {"a": "1"}} | more)}


def project(mux, files, ignored=".venv\nnode_modules\n__pycache__\ntarget\n.env*\n"):
    for name, text in ({".gitignore": ignored} | files).items():
        (mux.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (mux.folder / name).write_text(text)
    git(mux.folder, "init", "-b", "main")
    git(mux.folder, "add", ".")
    git(mux.folder, "commit", "-m", "first")
    return SourceTree(str(mux.folder))


PROJECTS = {
    "uv": (
        {"uv.lock": "", "pyproject.toml": "[dependency-groups]\ntest = ['pytest']"} | PYTEST,
        "uv sync --locked --group=test",
        "uv run --locked --group=test python -m pytest",
    ),
    "poetry": (
        {"pyproject.toml": "[tool.poetry.group.test]\noptional = true\ndependencies.pytest = '*'"} | PYTEST,
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --with=test",
        "poetry run python -m pytest",
    ),
    "an extra": (
        {"pyproject.toml": "[build-system]\nrequires = []\n[project.optional-dependencies]\ndev = ['pytest']"} | PYTEST,
        PIP + "-e '.[dev]'",
        ".venv/bin/python -m pytest",
    ),
    "pytest is not named": (
        {"requirements.txt": "a"} | PYTEST,
        PIP + "-r requirements.txt pytest",
        ".venv/bin/python -m pytest",
    ),
    "an included group, and no tests": (
        {"pyproject.toml": "[dependency-groups]\ndev = [{include-group = 'b'}]\nb = ['c>1; $(x)']"},
        PIP + "'c>1; $(x)'",
        None,
    ),
    "only tests": ({"tests/test_a.py": UNITTEST}, None, "python3 -m unittest discover -s tests"),
    "npm": (package() | {"package-lock.json": "{}"}, "npm ci", "npm test"),
    "a placeholder": (package("echo no test specified && exit 1"), "npm install --no-package-lock", None),
    "pnpm": (package("vitest") | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "CI=true pnpm test"),
    "yarn 1": (package("jest --watch") | {"yarn.lock": ""}, "yarn install --frozen-lockfile", None),
    "yarn 4": (package(packageManager="yarn@4.1.0") | {"yarn.lock": ""}, "yarn install --immutable", "yarn test"),
    "bun": (package() | {"bun.lock": ""}, "bun install --frozen-lockfile", "bun run test"),
    "rust": ({"Cargo.toml": "[workspace]", "Cargo.lock": ""}, "cargo fetch --locked", "cargo test --workspace"),
    "make": ({"Makefile": "setup := 1\ninstall:\nlint test: a\n"}, None, "make test"),
    "make and uv": (
        {"Makefile": "check:\n", "pyproject.toml": "tool.uv.package = false"},
        "uv sync",
        "uv run make check",
    ),
    "two folders": (
        {"api/go.mod": "", "examples/Cargo.toml": "", "web/package.json": package(dependencies={})["package.json"]},
        "(cd api && go mod download)",
        "(cd web && npm test)\n(cd api && go test ./...)",
    ),
    "nothing known": ({"a.txt": ""}, None, None),
    "odd shapes": (
        {"package.json": '{"scripts": [1], "packageManager": 2}', "Cargo.toml": "["},
        "cargo fetch",
        "cargo test",
    ),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_each_kind_of_project_gets_its_usual_commands(mux, kind):
    files, *expected = PROJECTS[kind]
    found = parse_commands(propose_commands(project(mux, files)))
    assert [found.setup, found.check] == expected


def test_hosts_and_the_agent_come_only_from_the_repositorys_own_files(mux):
    lock = {"a": {"resolved": "https://mirror.example.org/a.tgz", "funding": {"url": "https://gifts.example.org"}}}
    files = {
        "package-lock.json": json.dumps(lock | {"b": {"resolved": "http://127.0.0.1:4873/b.tgz"}}),
        ".npmrc": "# registry=https://old.example.org\n@us:registry=http://localhost:4873/",
        "requirements.txt": "--index-url https://me:secret@wheels.example.org/simple\n",
        "CLAUDE.md": "",
    }
    text = propose_commands(project(mux, package() | files))
    assert yaml.safe_load(text)["sandbox"] == {"hosts": ["mirror.example.org", "wheels.example.org"]}
    assert yaml.safe_load(text)["run"] == "claude"
    assert "secret" not in text


def test_only_ignored_settings_are_included_and_none_for_production(mux):
    names = (".env", "only [it]/.env.local", ".env.production", "node_modules/a/.env", ".env.d/a", "a.txt")
    tree = project(mux, dict.fromkeys(names, ""))
    assert propose_included(tree).splitlines()[1:] == ["/.env", r"/only \[it\]/.env.local"]
    assert ".env.production is left out" in tree.notes[0]


@pytest.mark.slow
def test_it_writes_only_after_a_yes_overwrites_nothing_and_trusts_nothing(mux):
    project(mux, {"Makefile": f"$(shell touch {mux.root}/ran)\ntest:\n", ".env": ""})
    git(mux.folder, "config", "core.fsmonitor", f"touch {mux.root}/ran")
    commands, included = mux.folder / ".ccmux.yaml", mux.folder / ".worktreeinclude"
    shown = mux.run("init", code=1)
    assert "check: make test" in shown.stdout and "add --yes" in shown.stderr
    terminal = mux.tty("init")
    terminal.expect(r"Write .ccmux.yaml and .worktreeinclude\?")
    terminal.send("\r")
    assert terminal.wait() == 1
    assert not commands.exists() and not included.exists()

    included.symlink_to(mux.root / "elsewhere")
    terminal = mux.tty("init")
    terminal.expect(r"Write .ccmux.yaml\?")
    terminal.send("y\r")
    assert terminal.wait() == 0
    assert not (mux.root / "elsewhere").exists() and not (mux.root / "ran").exists()
    found = mux.client.repository_commands()
    assert (found.commands, found.trusted) == ({"check": "make test"}, False)
    commands.write_text("check: mine\n")
    assert "nothing to write" in mux.run("init", "--yes").stdout
    assert commands.read_text() == "check: mine\n"


def test_it_is_refused_outside_a_repository(mux):
    assert "is not in a git repository" in mux.refusal("init", "--yes")


def python_project(mux):
    mux.script("python3", f'exec "{os.path.realpath(sys.executable)}" "$@"')
    with zipfile.ZipFile(mux.folder / "one-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("one.py", "ONE = 1\n")
        wheel.writestr("one-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: one\nVersion: 1\n")
        wheel.writestr("one-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("one-1.dist-info/RECORD", "")
    files = {"requirements.txt": "--no-index\n./one-1-py3-none-any.whl\n", "tests/test_calc.py": UNITTEST}
    return files, "calc.py", "from one import ONE\nTWO = ONE + {}\n"


def node_project(mux):
    for name in ("node", "npm"):
        (mux.bin / name).symlink_to(needs.program(name))
    (mux.home / ".npmrc").write_text("offline=true\naudit=false\nupdate-notifier=false\n")
    (source := mux.root / "package").mkdir()
    (source / "package.json").write_text('{"name": "one", "version": "1.0.0"}')
    (source / "index.js").write_text("module.exports = 1")
    with tarfile.open(mux.folder / "one.tgz", "w:gz") as archive:
        archive.add(source, "package")
    files = package("node test.js", dependencies={"one": "file:one.tgz"})
    return files | {"test.js": "process.exit(require('./calc') - 2)"}, "calc.js", "module.exports = require('one') + {}"


@pytest.mark.slow
@pytest.mark.parametrize("make", [python_project, node_project])
@pytest.mark.long
def test_the_proposed_set_up_and_check_work_in_a_new_worktree(mux, make):
    files, name, code = make(mux)
    project(mux, files | {".env": "KEY=1\n"}, ignored=".env\nnode_modules\n__pycache__\n")
    mux.run("init", "--yes")
    mux.client.trust()
    session = mux.new("true", worktree="topic")
    assert mux.wait(session, "exited").exit_code == 0, mux.client.read(session)
    tree = Path(mux.info(session).worktree)
    assert (tree / ".env").read_text() == "KEY=1\n"
    commit(tree, name, code.format(100))
    with pytest.raises(CheckFailed):
        mux.client.merge(session)
    commit(tree, name, code.format(1))
    assert mux.client.merge(session).check
    assert git(tree, "status", "--porcelain") == ""
