"""Most tests give their server a copy of pyghostty with a parsed header. Users have the installed package."""

import pytest

from tests.support.parsed_ghostty import parsed_ghostty


@pytest.mark.parametrize("package", ["copy", "installed"])
@pytest.mark.long
def test_a_server_draws_the_same_with_either_package(mux, package):
    if not parsed_ghostty():
        pytest.skip("the `fast` extra is not installed")
    mux.env["CCMUX_ENGINE"] = "ghostty"
    if package == "installed":
        (mux.root / "site/pyghostty").unlink()
    mux.patch_server(
        f"import sys, pyghostty\nopen({str(mux.root / 'parses')!r}, 'w').write(str('pycparser' in sys.modules))"
    )
    mux.run("new", "-d", "-n", "a", "--", "sh", "-c", r"seq 100; printf '\033[1mbold\033[m 日本'; cat")
    mux.expect("a", r"\A1\n2\n[\d\n]*100\nbold 日本", history=True)
    assert mux.health().engine == "ghostty"
    assert (mux.root / "parses").read_text() == str(package == "installed")
