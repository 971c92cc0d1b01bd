import pytest

from ccmux.rules.pattern import Pattern
from ccmux.rules.schema import DrivingRules
from ccmux_server.driving.screen_answer import find_answer

SHELL = DrivingRules(not_answer=None)
PAST = [f"old {n}" for n in range(20)]


@pytest.mark.parametrize(
    ("before", "after", "answer"),
    [
        ([], ["$ say hi", "hi"], "hi"),
        (PAST, [*PAST, "$ say hi", "  hi", "", "there"], "  hi\n\nthere"),
        (PAST, [*PAST[9:], "$ say hi", "hi"], "hi"),
        ([*PAST, "$ say hi", "hi"], [*PAST, "$ say hi", "hi", "$ say hi", "hi"], "hi"),
        (PAST, [*PAST, "$ say hi", "say hi"], "say hi"),
        (PAST, [*PAST, "$ say hi"], ""),
        (PAST, [*PAST, "no line feed$ say hi", "hi"], "hi"),
    ],
    ids=["first", "later", "history rolled", "repeated", "answer repeats the prompt", "no answer", "after other text"],
)
def test_answer_is_what_follows_this_turns_echo(before, after, answer):
    assert find_answer(before, after, "say hi", "$ ", SHELL) == (answer, True)


def test_echo_may_be_wrapped_and_have_a_margin():
    after = [*PAST, "$ for word in one", " two", "for> do echo é", "> ", "> done", "one"]
    assert find_answer(PAST, after, "for word in one two\ndo echo e\u0301\n\ndone", "$ ", SHELL) == ("one", True)


@pytest.mark.parametrize("before", [PAST, None], ids=["history full", "no history"])
def test_answer_whose_start_is_gone_is_partial(before):
    assert find_answer(before, ["98", "99"], "seq 99", "$ ", SHELL) == ("98\n99", False)


def test_agents_rules_find_the_echo_and_drop_the_rest_of_the_interface():
    rules = DrivingRules(echo=Pattern(r"(?:^┃.*\n)+"), not_answer=Pattern(r"^●|^took .*"))
    screen = ["┃ older", "● Old.", "┃ a", "┃ b", "● New:", "    indented", "took 3s"]
    assert find_answer(None, screen, "a\nb", "", rules) == ("New:\n  indented", True)
    assert find_answer(screen[:2], screen, "a\nb", "", rules) == ("New:\n  indented", True)
    assert find_answer(None, screen[4:], "a\nb", "", rules) == ("New:\n  indented", False)


def test_earlier_turn_on_the_alternate_screen_is_not_taken_for_this_one():
    rules = DrivingRules(echo=Pattern(r"(?:^┃.*\n)+"))
    before = ["┃ hello", "Old."]
    assert find_answer(before, before, "hello", "", rules, history=False) == ("", False)
    assert find_answer(before, [*before, "Unknown."], "/what", "", rules, history=False) == ("Unknown.", False)
