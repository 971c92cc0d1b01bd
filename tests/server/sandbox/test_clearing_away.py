"""A worktree with a sandbox is cleared away with no hook, since a hook may be a file that has come from a sandbox."""

import shutil
from pathlib import Path

import pytest

from ccmux.errors import CcmuxError
from tests.support.repository import git, hook, tip

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("cause", ["a failed start", "a deleted folder"])
def test_no_hook_runs_outside_while_it_is_cleared_away(mux, box, cause):
    ran = mux.root / "ran"
    hook(box.main, "reference-transaction", f'[ -n "$CCMUX_SANDBOX" ] || echo "$@" >>{ran}')
    if cause == "a failed start":
        hook(box.main, "post-checkout", "exit 1")
    (box.main / ".git/hooks").rename(box.main / "hooks")
    git(box.main, "add", "hooks")
    git(box.main, "commit", "-m", "Add hooks")
    git(box.main, "config", "core.hooksPath", "hooks")

    if cause == "a failed start":
        with pytest.raises(CcmuxError, match="post-checkout"):
            box.start("true")
        assert git(box.main, "branch", "--list", "fix") == ""
    else:
        box.sh("true")
        (box.main / ".git/worktrees/fix/MERGE_AUTOSTASH").write_text(tip(box.main))
        shutil.rmtree(box.folder())
        box.sh("true")
        assert tip(box.main, "stash") == tip(box.main)
    assert not ran.exists()
    assert len(list(Path(mux.paths.state).glob("sandboxes/*"))) == (cause == "a deleted folder")
