import pytest

from ccmux.terminal.keys import encode_keys, paste
from ccmux.terminal.terminal import Terminal

LEGACY, APPLICATION, KITTY, KITTY_ALL = "", "\x1b[?1h", "\x1b[?1h\x1b[>1u", "\x1b[>9u"
OTHER_KEYS_1, OTHER_KEYS_2 = "\x1b[>4;1m", "\x1b[>4;2m"


def modes(output):
    terminal = Terminal(10, 2, engine="pyte")
    terminal.feed(output.encode())
    return terminal.modes


@pytest.mark.parametrize(
    ("setup", "names", "sent"),
    [
        (LEGACY, "Enter escape TAB BTab BSpace Space", "\r\x1b\t\x1b[Z\x7f "),
        (LEGACY, "Up Home PageUp Delete F1 F5", "\x1b[A\x1b[H\x1b[5~\x1b[3~\x1bOP\x1b[15~"),
        (LEGACY, "C-c c-C M-x M-X C-M-a C-Space C-\\ S-a S-Enter M--", "\x03\x03\x1bx\x1bX\x1b\x01\0\x1cA\r\x1b-"),
        (LEGACY, "S-Up C-PageDown M-F1", "\x1b[1;2A\x1b[6;5~\x1b[1;3P"),
        (LEGACY, "y Hello C-section c- 日本 F13", "yHelloC-sectionc-日本F13"),
        (APPLICATION, "Up End C-Up", "\x1bOA\x1bOF\x1b[1;5A"),
        (KITTY, "Enter Tab BSpace Space y Up F3", "\r\t\x7f y\x1b[A\x1b[13~"),
        (KITTY, "Escape S-Enter C-c M-X BTab", "\x1b[27u\x1b[13;2u\x1b[99;5u\x1b[120;4u\x1b[9;2u"),
        (KITTY_ALL, "Enter Space", "\x1b[13u\x1b[32u"),
        (OTHER_KEYS_1, "C-c M-x S-Enter C-Enter", "\x03\x1bx\x1b[27;2;13~\x1b[27;5;13~"),
        (OTHER_KEYS_2, "Enter Escape C-c S-Enter BTab S-a", "\r\x1b\x1b[27;5;99~\x1b[27;2;13~\x1b[ZA"),
    ],
)
def test_keys_are_sent_as_the_program_asked(setup, names, sent):
    assert encode_keys(names.split(), modes(setup)).decode() == sent


def test_literal_keys_are_text():
    assert encode_keys(["Enter", "", "C-c", "\udcff"], modes(KITTY), literal=True) == b"EnterC-c\xff"


def test_a_paste_is_bracketed_only_if_the_program_asked():
    assert paste("a\tb\r\nc", modes("\x1b[?2004h")) == b"\x1b[200~a\tb\nc\x1b[201~"
    assert paste("日本\n", modes(LEGACY)) == "日本\n".encode()


def test_nothing_in_a_paste_ends_it_or_presses_a_key():
    pasted = paste("a\x1b[201~\x1b\x1b[201~[201~\x9b201~\x03\x04\x7f\udc9b\rb", modes("\x1b[?2004h"))
    assert pasted == b"\x1b[200~a[201~[201~[201~201~\nb\x1b[201~"
