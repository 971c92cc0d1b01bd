import re

import pytest

from ccmux.errors import CcmuxError
from ccmux.events import Confirmation, Option
from ccmux_server.driving.dialogs import named_option, narrowest_yes, refusal
from tests.support.replays import replayed
from tests.support.scoring import name_of, short_recordings, truth_of

# Model-labelled, from the recordings' screens.
NARROW = {
    "Allow",
    "Allow once",
    "Approve",
    "Approve once",
    "Continue",
    "New conversation",
    "Trust (this session only)",
    "Trust and continue",
    "Trust folder",
    "Trust folder (demo)",
    "Trust this folder",
    "Use this MCP server",
    "Yes",
    "Yes, I trust this folder",
    "Yes, allow once",
    "Yes, and manually approve edits",
    "Yes, and switch to default (ask each time) for this session",
    "Yes, enter plan mode",
    "Yes, implement this plan",
    "Yes, manually accept edits",
    "Yes, manually approve edits",
    "Yes, proceed",
}
REFUSES = re.compile(
    r"No(pe)?\b|Do(n't| not) trust|Deny|Reject|Cancel|Quit|Back to|Continue without|(Type here to tell|Tell) Claude"
)
WITH_DIALOGS = [
    path
    for path in short_recordings()
    if any(one["accept"] == ["awaiting_confirmation"] for one in truth_of(path)["intervals"])
]


def asking(*texts):
    return Confirmation(id="1", kind="question", options=tuple(map(Option, texts)))


@pytest.mark.slow
@pytest.mark.parametrize("path", WITH_DIALOGS, ids=name_of)
def test_the_right_option_is_picked_in_every_recorded_dialog(path):
    dialogs = {asked.id: asked for event in replayed(path).events if (asked := getattr(event, "confirmation", None))}
    assert dialogs
    for asked in dialogs.values():
        texts = [option.text for option in asked.options]
        assert [named_option(asked, text) for text in texts] == list(range(len(texts))) != []
        if asked.kind != "question" and NARROW & set(texts):
            assert texts[narrowest_yes(asked, "a")] in NARROW
        else:
            with pytest.raises(CcmuxError, match="ccmux answer a"):
                narrowest_yes(asked, "a")
        if (no := refusal(asked)) is None:
            # To a question, "No" is an answer like any other, and `deny` gives none.
            assert asked.kind == "question" or not any(map(REFUSES.match, texts))
        else:
            assert REFUSES.match(texts[no])


@pytest.mark.parametrize(
    ("option", "index"),
    [("red", 0), ("RED  wine", 1), ("don't", 2), ("2", 1), (2, 1), ("1", 3), (1, 0), ("skip all", 4)],
)
def test_option_is_named_by_its_text_its_number_or_its_first_words(option, index):
    assert named_option(asking("Red", "Red wine", "Don’t care", "1", "(S)kip all"), option) == index


@pytest.mark.parametrize("option", ["", "yes", "Ye", "once", "0", 0, -1, "3", "²", "9" * 5000])
def test_option_that_is_missing_or_ambiguous_is_refused_with_the_list(option):
    with pytest.raises(CcmuxError, match=r"1 \(Yes, once\), 2 \(Yes, always\)"):
        named_option(asking("Yes, once", "Yes, always"), option)
