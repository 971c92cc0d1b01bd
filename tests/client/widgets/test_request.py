"""How a request's options and keys are drawn."""

import pytest

from ccmux.events import Confirmation, Option
from ccmux_client.widgets.palette import Palette
from ccmux_client.widgets.request import answer_keys, request_options


@pytest.mark.parametrize(
    ("kind", "roles", "keys"),
    [
        ("permission", ["yes", "always", "no"], ["y", "n", "1-3"]),
        ("other", ["always", "no"], ["n", "1-2"]),
        ("question", ["yes", "other"], ["n", "1-2"]),
        ("other", [], []),
    ],
)
def test_only_keys_that_will_work_are_offered(kind, roles, keys):
    request = Confirmation(id="1", kind=kind, options=tuple(Option(role, role) for role in roles))
    assert [key for key, _ in answer_keys(request)] == keys


def test_an_options_description_is_wrapped_under_it():
    request = Confirmation(id="1", kind="question", options=(Option("SQLite", description="One file, no server"),))
    lines = request_options(request, 14, Palette(), ready=True)
    assert ["".join(span.text for span in line).rstrip() for line in lines] == [
        "1  SQLite",
        "   One file,",
        "   no server",
    ]
