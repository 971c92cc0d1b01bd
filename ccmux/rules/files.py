"""Finds rule files and reads them."""

import os
from functools import partial
from typing import Any

from ccmux.base import limits
from ccmux.config import userfiles
from ccmux.config.values import BadValue, LocatedDict, convert, fold
from ccmux.rules.agent import AgentRules
from ccmux.rules.pattern import dec_hook
from ccmux.rules.tool import ToolRules

BUILT_IN_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "patterns")
_IDENTITY_KEYS = frozenset(map(fold, ("process_names", "command_regex", "recognise", "tested_versions")))


def list_rule_files(folder: str) -> list[str]:
    """Leaves out editors' lock and backup files, which start with a dot or have another ending."""
    names = (name for name in os.listdir(folder) if name.lower().endswith((".yaml", ".yml")) and name[0] != ".")
    return [os.path.join(folder, name) for name in sorted(names)]


def read_rule_file(path: str, *, check_patterns: bool = True) -> AgentRules | ToolRules:
    """A file with the key `rules` or `extends` describes an agent, and any other a tool."""
    try:
        document = _read_document(path)
        if document is None:
            raise BadValue("the file is empty; add a name and its rules, or remove it")
        is_agent = isinstance(document, dict) and "rules" in map(fold, document)
        kind: type[AgentRules | ToolRules] = AgentRules if is_agent else ToolRules
        rules = convert(document, kind, dec_hook=partial(dec_hook, check=check_patterns))
        check_name(rules.name)
    except BadValue as error:
        raise userfiles.problem(path, error) from None
    return rules


def _read_document(path: str) -> Any:
    from ccmux.config.yaml_tree import parse_yaml

    document = parse_yaml(userfiles.read_text(path))
    keys = {fold(key): key for key in document} if isinstance(document, LocatedDict) else {}
    if "extends" not in keys:
        return document
    base = _built_in_agent(document.pop(keys["extends"]), document.lines[keys["extends"]])
    same_agent = str(document.setdefault(keys.get("name", "name"), base["name"])).casefold() == base["name"]
    if not same_agent:
        base.get("launch", {}).pop("program", None)
    for key, inherited in base.items():
        if fold(key) in ("rules", "activities") and fold(key) in keys:
            document[keys[fold(key)]] = _merged_rules(inherited, document[keys[fold(key)]])
        elif fold(key) in keys:
            _add_missing(document[keys[fold(key)]], inherited)
        elif same_agent or fold(key) not in _IDENTITY_KEYS:
            document[key] = inherited
    return document


def _built_in_agent(name: object, line: int) -> Any:
    paths = {os.path.basename(path).partition(".")[0]: path for path in list_rule_files(BUILT_IN_FOLDER)}
    if not (isinstance(name, str) and name in paths):
        raise BadValue(f"extends: expected the name of a built-in agent, one of {', '.join(paths)}", line)
    return _read_document(paths[name])


def _add_missing(own: object, inherited: object) -> None:
    if isinstance(own, dict) and isinstance(inherited, dict):
        written = set(map(fold, own))
        own.update({key: value for key, value in inherited.items() if fold(key) not in written})


def _merged_rules(inherited: list[Any], own: Any) -> list[Any]:
    """A rule takes the place of the inherited one of its name. The others go first."""
    merged, added = {rule["name"]: rule for rule in inherited}, []
    for rule in own if isinstance(own, list) else [own]:
        if isinstance(rule, dict) and isinstance(name := rule.get("name"), str) and name in merged:
            merged[name] = rule
        else:
            added.append(rule)
    return [*added, *merged.values()]


def check_name(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= limits.NAME_LENGTH):
        raise BadValue(f"the name must be 1 to {limits.NAME_LENGTH} printable characters")
    return name
