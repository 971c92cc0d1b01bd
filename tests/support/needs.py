"""What a test needs of the machine. Where that is missing the test is skipped, but in CI it fails."""

import os
import shutil

import pytest

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=SYSTEM_PATH) or missing(f"{name} is not installed")


def root():
    if os.geteuid() != 0:
        pytest.skip("only root can do this")
