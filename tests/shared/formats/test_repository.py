"""The tables are git 2.56's, after `switch -c feat/login` and `pack-refs`, `branch other`, and `switch --detach`."""

import shutil
from pathlib import Path

import pytest

from ccmux.formats.repository import locate


@pytest.mark.parametrize(("hash", "commit"), [("sha1", "4b3c9a5"), ("sha256", "4270d36")])
def test_the_branch_is_read_from_reftable_storage(tmp_path, hash, commit):
    tables = Path(shutil.copytree(Path(__file__).with_name("reftable") / hash, tmp_path / ".git/reftable"))
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/.invalid\n")
    for count, branch in enumerate([None, "feat/login", "feat/login", commit, None]):  # there is no fourth table
        (tables / "tables.list").write_text("".join(f"{number + 1}.ref\n" for number in range(count)))
        assert locate(str(tmp_path / "src")) == (str(tmp_path), branch)
