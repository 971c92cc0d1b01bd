import pytest

from tests.upgrade.installs import Source


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Source.of_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def working_tree(tmp_path_factory):
    return Source.of_working_tree(tmp_path_factory.mktemp("working-tree"))
