"""A Python project and a Node project are set up, checked and merged in a sandbox, with packages from loopback."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import needs
from tests.support.repository import files_on, git, subjects

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
_INSTALL_TIMEOUT_S = 120


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def packages(mux):
    """A folder, and the host that serves it."""
    (folder := mux.root / "packages").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"127.0.0.1:{server.server_port}"
        server.shutdown()


def add_files(box, files):
    for name, text in files.items():
        (path := box.main / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    git(box.main, "add", ".")
    git(box.main, "commit", "-m", "Add the project")


def python_project(box, folder, host):
    (folder / "adder").mkdir()
    with zipfile.ZipFile(folder / "adder/adder-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("adder.py", "def add(a, b): return a + b\n")
        wheel.writestr("adder-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: adder\nVersion: 1.0\n")
        wheel.writestr("adder-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("adder-1.0.dist-info/RECORD", "")
    test = "import unittest, shop\nclass Total(unittest.TestCase):\n def test(self): self.assertEqual(shop.total, 5)\n"
    add_files(box, {".gitignore": ".venv\n__pycache__\n", "shop.py": "total = 0\n", "test_shop.py": test})
    # The machine's own settings for pip could name another index.
    pip = "PIP_CONFIG_FILE=/dev/null .venv/bin/pip install -q --disable-pip-version-check --retries 0"
    setup = f"test -d .venv || {needs.program('python3')} -m venv .venv\n{pip} --index-url http://{host}/ adder"
    work = "printf 'import adder\\ntotal = adder.add(2, 3)\\n' >shop.py"
    return {"setup": setup, "check": ".venv/bin/python -m unittest 2>.venv/log || { tail -7 .venv/log; exit 1; }"}, work


def node_project(box, folder, host):
    for program in ("node", "npm"):
        (box.mux.bin / program).symlink_to(needs.program(program))
    manifest = {"name": "adder", "version": "1.0.0", "bin": {"install-hooks": "install.sh"}}
    install = "#!/bin/sh\nmkdir -p .hooks/_; echo '*' >.hooks/_/.gitignore; cp .hooks/commit-msg .hooks/_\n"
    files = {
        "package.json": json.dumps(manifest),
        "index.js": "exports.add = (a, b) => a + b;\n",
        "install.sh": f"{install}git config core.hooksPath .hooks/_\n",
    }
    with tarfile.open(packed := folder / "adder.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(packed.read_bytes()).digest()).decode()
    version = manifest | {"dist": {"tarball": f"http://{host}/adder.tgz", "integrity": f"sha512-{digest}"}}
    listing = {"name": "adder", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (folder / "adder").write_text(json.dumps(listing))
    scripts = {"prepare": "install-hooks", "test": "node test.js"}
    settings = "audit=false\nfund=false\nupdate-notifier=false\nfetch-retries=0\npackage-lock=false\n"
    project = {
        ".gitignore": "node_modules\n",
        ".npmrc": f"registry=http://{host}/\n{settings}",
        ".hooks/commit-msg": '#!/bin/sh\necho "Hooked: $CCMUX_SANDBOX" >>"$1"\n',
        "package.json": json.dumps({"name": "shop", "scripts": scripts, "dependencies": {"adder": "1.0.0"}}),
        "shop.js": "exports.total = 0;\n",
        "test.js": "require('assert').equal(require('./shop').total, 5);\n",
    }
    add_files(box, project)
    work = "echo \"exports.total = require('adder').add(2, 3);\" >shop.js"
    return {"setup": f"npm install --registry http://{host}/", "check": "npm test"}, work


@pytest.mark.parametrize("project", [python_project, pytest.param(node_project, marks=pytest.mark.long)])
@pytest.mark.long
def test_a_project_installs_from_a_host_once_that_is_listed_and_lands_once_its_tests_pass(mux, box, packages, project):
    commands, work = project(box, *packages)
    host, files = packages[1], files_on(box.main, "main")
    box.configure(**commands)
    name = box.start("sh", "-c", "echo notes >notes", size=(250, 60))
    assert mux.client.wait(name, ["exited"], timeout=_INSTALL_TIMEOUT_S).exit_code
    assert f"add {host} to `sandbox.hosts`" in mux.client.read(name)

    box.configure(**commands, sandbox={"hosts": [host]})
    mux.client.resume(name)
    assert mux.client.wait(name, ["exited"], timeout=_INSTALL_TIMEOUT_S).exit_code == 0, mux.client.read(name)
    assert "AssertionError" in box.merge(code=None)
    assert subjects(box.main)[0] == "Add the project"

    box.sh(work)
    box.merge()
    assert files_on(box.main, "main") == files | {"notes"}
    assert "add(2, 3)" in git(box.main, "show", "main")
    assert ("Hooked: 1" in git(box.main, "log", "-1", "--format=%B")) == (project is node_project)
    assert "hooksPath" not in (box.main / ".git/config").read_text()
