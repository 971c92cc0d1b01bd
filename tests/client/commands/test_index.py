import importlib
import pkgutil

import click

from ccmux_client import commands
from ccmux_client.cli import COMMANDS


def test_the_index_lists_every_command_under_its_module():
    defined = {}
    for module in pkgutil.walk_packages(commands.__path__, f"{commands.__name__}."):
        found = [one for one in vars(importlib.import_module(module.name)).values() if isinstance(one, click.Command)]
        nested = [one for group in found if isinstance(group, click.Group) for one in group.commands.values()]
        defined |= {one.name: module.name.removeprefix(f"{commands.__name__}.") for one in found if one not in nested}
    assert defined == COMMANDS
