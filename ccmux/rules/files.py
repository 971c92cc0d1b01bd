"""Finds rule files and reads them."""

import os

from ccmux.base import limits
from ccmux.config import userfiles
from ccmux.config.values import BadValue, convert, fold
from ccmux.rules.agent import AgentRules
from ccmux.rules.pattern import dec_hook
from ccmux.rules.tool import ToolRules

BUILT_IN_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "patterns")


def list_rule_files(folder: str) -> list[str]:
    """Leaves out editors' lock and backup files, which start with a dot or have another ending."""
    names = (name for name in os.listdir(folder) if name.lower().endswith((".yaml", ".yml")) and name[0] != ".")
    return [os.path.join(folder, name) for name in sorted(names)]


def read_rule_file(path: str) -> AgentRules | ToolRules:
    """A file with the key `rules` describes an agent, and any other a tool."""
    from ccmux.config.yaml_tree import parse_yaml

    try:
        document = parse_yaml(userfiles.read_text(path))
        if document is None:
            raise BadValue("the file is empty; add a name and its rules, or remove it")
        is_agent = isinstance(document, dict) and "rules" in map(fold, document)
        kind: type[AgentRules | ToolRules] = AgentRules if is_agent else ToolRules
        rules = convert(document, kind, dec_hook=dec_hook)
        check_name(rules.name)
    except BadValue as error:
        raise userfiles.problem(path, error) from None
    return rules


def check_name(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= limits.NAME_LENGTH):
        raise BadValue(f"the name must be 1 to {limits.NAME_LENGTH} printable characters")
    return name
