"""`.ccmux.yaml` and `.worktreeinclude`, as people and their editors write them."""

import pytest

from ccmux.config.project import ProjectCommands, read_commands, read_included
from ccmux.errors import CcmuxError

READERS = {".ccmux.yaml": read_commands, ".worktreeinclude": read_included}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_ends_and_encodings_change_nothing(tmp_path, encoding):
    (tmp_path / ".ccmux.yaml").write_text("setup: |\n  npm ci\n  make é\ncheck: true\n", encoding, newline="\r\n")
    (tmp_path / ".worktreeinclude").write_text("# keys\n.env \n\n!./é.key", encoding, newline="\r\n")
    assert read_commands(tmp_path) == ProjectCommands(setup="npm ci\nmake é", check="true")
    assert read_included(tmp_path) == [".env", "!/é.key"]


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        (".ccmux.yaml", "chekc: make", "chekc"),
        (".ccmux.yaml", "check: [make, test]", "not a list"),
        (".ccmux.yaml", "check: make\xa0test", "U\\+00A0"),
        (".ccmux.yaml", 'check: "rm x\\rmake"', "U\\+000D"),
        (".ccmux.yaml", "setup: again", "setup"),
        (".ccmux.yaml", "timeout: 0", "timeout"),
        (".worktreeinclude", "a/../../b", "leads out"),
        (".worktreeinclude", "~/.ssh", "leads out"),
        (".worktreeinclude", "*.[ch", "stray"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, name, line, cause):
    (tmp_path / name).write_text(f"setup: make\n{line}\n")
    with pytest.raises(CcmuxError, match=f"{name}: line 2: .*{cause}"):
        READERS[name](tmp_path)


@pytest.mark.parametrize("name", READERS)
def test_a_link_out_of_the_repository_is_not_followed(tmp_path, name):
    (tmp_path / "outside").write_text("check: make\n")
    (tmp_path / "repository").mkdir()
    (tmp_path / "repository" / name).symlink_to("../outside")
    with pytest.raises(CcmuxError, match="leads out of the repository"):
        READERS[name](tmp_path / "repository")
