"""Prints a line for each public name, base class, member, field and parameter of the installed ccmux."""

import enum
import importlib
import inspect

MODULES = ("ccmux_client", "ccmux.detect", "ccmux.errors", "ccmux.events", "ccmux.states")


def describe_call(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        print(f"{name} takes {parameter.name}")
        if parameter.kind is not parameter.KEYWORD_ONLY:
            print(f"{name} takes {parameter.name} at position {position}")
        if parameter.default is not parameter.empty:
            print(f"{name} can do without {parameter.name}")


modules = [importlib.import_module(name) for name in MODULES]
public = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
for name, kind in public.items():
    for base_name, base in public.items():
        if base in kind.__mro__:
            print(f"{name} is a {base_name}")
    if issubclass(kind, enum.Enum):
        for member in kind:
            print(f"{name}.{member.name} equals {member.value}")
        continue
    if issubclass(kind, Exception):
        print(f"{name} has code {kind.code} and exit code {kind.exit_code}")
        continue
    if not getattr(kind, "_is_protocol", False):
        describe_call(name, kind)
    for member in dir(kind):
        if not member.startswith("_"):
            print(f"{name} has {member}")
            if inspect.isfunction(function := getattr(kind, member)):
                describe_call(f"{name}.{member}", function)
