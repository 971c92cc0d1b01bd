import pytest

from ccmux_server.driving.prompts import clean_text, escape_for_agent


@pytest.mark.parametrize(
    ("text", "pasted"),
    [
        ("\n \n  indented\r\nlines\n\n", "  indented\nlines"),
        ("end \x1b[201~\x9b\x03 early", "end [201~ early"),
        ("![a picture](x.png) of it", " ![a picture](x.png) of it"),
        ("\x01!rm it", " !rm it"),
        ("# A heading", " # A heading"),
        ("/etc/hosts is wrong", " /etc/hosts is wrong"),
        ("/compact keep the plan", "/compact keep the plan"),
        ("/clear", "/clear "),
        ("& then this", " & then this"),
        ("C:\\", "C:\\ "),
        ("look at @calc", "look at @calc "),
        ("write to me@example.com", "write to me@example.com"),
    ],
)
def test_text_stays_a_prompt_unless_it_is_a_slash_command(text, pasted):
    assert escape_for_agent(clean_text(text)) == pasted
