"""Which forge and project a git remote's URL stands for."""

import pytest

from ccmux_server.forges.addresses import address_in


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://github.com/team/shop.git", ("github.com", "team/shop", False)),
        ("https://me:p@ss@GitHub.com/team/shop.js/", ("github.com", "team/shop.js", False)),
        ("https://github.com:443/team/.github.git/", ("github.com", "team/.github", False)),
        ("http://forge.test:3000/group/sub/shop.git", ("forge.test:3000", "group/sub/shop", False)),
        ("ssh://git@forge.test:2222/team/shop.git", ("forge.test", "team/shop", True)),
        ("git@github.com:team/shop.git", ("github.com", "team/shop", True)),
        ("Work:/team/team.github.io", ("Work", "team/team.github.io", True)),
        ("git@github.com:team/-shop.git", ("github.com", "team/-shop", True)),
        ("/srv/git/shop.git", None),
        ("../team/shop", None),
        ("file:///srv/team/shop", None),
        ("https://github.com/shop", None),
        ("https://github.com/team/shop?x=1", None),
        ("https://github.com/team/../../user", None),
        ("git@github.com:team/...git", None),
        ("-oProxyCommand=x:team/shop", None),
    ],
)
def test_the_address_in_a_url(url, address):
    assert address_in(url) == address
