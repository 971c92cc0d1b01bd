"""Gives the error with which a call to a forge is refused."""

import pytest
import trio

from ccmux.errors import CcmuxError


def refusal(function, *arguments):
    with pytest.raises(CcmuxError) as caught:
        trio.run(function, *arguments)
    return caught.value
