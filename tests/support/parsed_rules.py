"""Parses the built-in rule files once, for the servers that tests start. That is a fifth of the cost of a start."""

import atexit
import functools
import os
import pickle
import tempfile

from ccmux.detect import loading

# A test may start an installed copy of ccmux, which has rule files of its own.
_PATCH = """
import importlib.util
if importlib.util.find_spec("ccmux").origin == {package!r}:
    import gc, pickle
    gc.disable()
    from ccmux.detect import loading
    with open({path!r}, "rb") as file:
        loading._built_in = lambda rules=pickle.load(file): rules
"""


@functools.cache
def using_parsed_rules():
    """Returns the code that makes a server use them."""
    with tempfile.NamedTemporaryFile(prefix="rules", dir="/tmp", delete=False) as file:
        pickle.dump(loading._built_in.__wrapped__(), file)
    atexit.register(os.unlink, file.name)
    return _PATCH.format(package=os.path.join(os.path.dirname(loading.BUILT_IN_FOLDER), "__init__.py"), path=file.name)
