"""Which forge and project a git remote's URL stands for."""

import pytest
import trio

from ccmux.errors import CcmuxError
from ccmux_server.forges.addresses import address_in, project_at
from ccmux_server.forges.forge import ForgeProject
from tests.support.forges.hosted import hosted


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


def project(mux, url, hosts=(), **env):
    return trio.run(project_at, address_in(url), dict(hosts), mux.env | env)


def test_a_host_is_known_by_its_name_the_config_or_an_ssh_alias(mux):
    public = ForgeProject("github", "github.com", "team/shop")
    mux.script("gh", "exit 1")
    mux.script("ssh", '[ "$*" = "-G work" ] && printf "user git\\nhostname ssh.github.com\\n"')
    for url in ("https://www.github.com/team/shop", "ssh://ssh.github.com:443/team/shop", "GitHub.com:team/shop"):
        assert project(mux, url) == public
    assert project(mux, "work:team/shop") == public
    assert project(mux, "Forge.test:team/shop", {"forge.test": "github"}).host == "forge.test"


def test_a_host_is_githubs_only_if_gh_has_a_login_for_that_host(mux):
    """Otherwise gh would send the token of one host to another."""
    with hosted("github", mux) as site:
        assert project(mux, site.url(site.project)) == site.project
        assert project(mux, "https://other.localhost/team/shop", GH_HOST="other.localhost").kind == "github"
        with pytest.raises(CcmuxError, match=r"has a login for other\.localhost"):
            project(mux, "https://other.localhost/team/shop", GH_ENTERPRISE_TOKEN="dummy")
        assert site.requests == []
