"""Reads the examples out of the manual."""

import re
import subprocess

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "protocol/README.md"])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_block(mux, block, **options):
    """Runs the lines in one shell, which stops at the first that fails. Returns what they print."""
    options = {"env": mux.env, "cwd": mux.folder} | options
    done = subprocess.run(["sh", "-ec", block], capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, f"{block}\n{done.stderr}"
    return done.stdout
