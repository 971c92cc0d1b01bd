import subprocess
import sys

import pytest

from ccmux.base.paths import Paths
from ccmux.config.settings import Config, ConfigFile, EventCommand, Host, Price, load_config
from ccmux.errors import CcmuxError


@pytest.fixture
def paths(tmp_path):
    return Paths({"HOME": "/home/dev", "CCMUX_HOME": str(tmp_path)})


@pytest.fixture
def load(tmp_path, paths):
    def load(text, name="config.yaml"):
        (tmp_path / name).write_text(text)
        return load_config(paths)

    return load


def test_no_file_and_an_empty_one_give_the_defaults(paths, load):
    assert load_config(paths) == load("# later\n") == load("hosts:\nnotify:\nprices:\n") == Config()


def test_with_no_file_yaml_is_not_imported(tmp_path):
    code = "import sys, ccmux.config.settings as c; c.ConfigFile(c.Paths()); sys.exit('yaml' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)


def test_values_are_typed_by_their_keys(load):
    config = load(
        "Prefix: C-a\nhistory: '50_000'\nnotify: {terminal: OFF, desktop: no}\nmcp: {any-command: Yes}\n"
        "prices:\n  1.10: {input: 3, output: '15', cache_read: .3}\n",
        "config.yml",
    )
    assert (config.prefix, config.history, config.notify.terminal, config.notify.desktop) == (
        "C-a",
        50000,
        "off",
        False,
    )
    assert (config.mcp.any_command, config.mcp.all_sessions) == (True, False)
    assert config.prices == {"1.10": Price(input=3, output=15, cache_read=0.3)}


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("box", [("box", "box", "ccmux")]),
        ("[box, no]", [("box", "box", "ccmux"), ("no", "no", "ccmux")]),
        ("{name: box, address: me@b}", [("box", "me@b", "ccmux")]),
        ("[a, {name: b, ccmux: /opt/ccmux}]", [("a", "a", "ccmux"), ("b", "b", "/opt/ccmux")]),
        ("{a: , b: me@b, c: {ccmux: ~/ccmux}}", [("a", "a", "ccmux"), ("b", "me@b", "ccmux"), ("c", "c", "~/ccmux")]),
    ],
)
def test_hosts_may_be_written_in_any_natural_way(load, text, hosts):
    assert load(f"hosts: {text}").hosts == tuple(Host(name=n, address=a, ccmux=c) for n, a, c in hosts)


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("say hi", [EventCommand(command="say hi")]),
        ("{command: [say, hi], on: Failed}", [EventCommand(command=("say", "hi"), on=("failed",))]),
        (
            "[a, {command: b, timeout_seconds: 1}]",
            [EventCommand(command="a"), EventCommand(command="b", timeout_seconds=1)],
        ),
    ],
)
def test_an_event_command_may_be_bare_text(load, text, commands):
    assert load(f"on_event: {text}").on_event == tuple(commands)


def test_the_status_file_does_not_depend_on_the_current_folder(load, tmp_path):
    assert load("status_file: ~/s.json").status_file == "/home/dev/s.json"
    assert load("status_file: s.json").status_file == str(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hosts: -v", r"line 1: hosts\[0\]: '-v' .*starts with -"),
        ("hosts:\n  a: b\n  c: {address: -v}", r"line 3: hosts\[1\]: '-v'"),
        ("hosts: a, b", "as a list"),
        ("hosts: [a, a]", "a is listed twice"),
        ("history: -1", "line 1: history: expected a number >= 0"),
        ("history: 10,000", "not a whole number"),
        ("notify:\n  desktop: maybe", "line 2: notify.desktop: unknown value maybe"),
        ("notify: {termnal: bell}", "did you mean terminal"),
        ("on_event: {command: x, on: finish}", "did you mean finished"),
        ("on_event: {on: failed}", "command is missing"),
        ("prices:\n  m:\n    input: 1\n    output: -1", "line 4: prices.m.output: expected a number >= 0"),
    ],
)
def test_a_bad_value_is_named(load, text, message):
    with pytest.raises(CcmuxError, match=message):
        load(text)


def test_two_config_files_are_ambiguous(load):
    load("history: 1")
    with pytest.raises(CcmuxError, match="keep one"):
        load("history: 2", "config.yml")


def test_the_last_good_version_stays_in_use(tmp_path, paths):
    file = tmp_path / "config.yaml"
    file.write_text("history: 5")
    config = ConfigFile(paths)
    assert not config.refresh()
    file.write_text("history: five")
    assert config.refresh()
    assert config.config.history == 5
    assert "five" in config.problem
    file.unlink()
    assert config.refresh()
    assert (config.config, config.problem) == (Config(), None)
