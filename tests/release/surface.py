"""What programs can rely on, as one line for each promise."""

import ast
import enum
import inspect
import re
import typing
from pathlib import Path

import keryx
from agent_core.loop.opening import open_core
from agent_core.sandboxes.settings import BackendSettings
from config.home import Home
from config.plugins import KINDS
from config.settings import Config
from gateway.app import assemble
from gateway.cli import build_parser
from memory.scopes import Scopes
from tests import reference

ROOT = Path(__file__).parents[2]
NEEDS = " needs "
"""These lines are duties, not offers: a later release may drop one, and may not add one."""
_OFFERED = {
    "Agent": "__init__ __aenter__ __aexit__ ask",
    "Config": "home read variable",
    "Core": "config",
    "Forgetting": "scope matches redact everything",
    "PlatformSettings": "owner allowed_users allowed_groups admits_unverified",
    "Section": "table",
    "Site": "name scope workspace label config settings",
    "Transaction": "",
    "Turn": "core role direct workspace local_time scopes",
}
"""These classes offer only what the manual names. Others offer all that has no underscore."""
_REACHED_THROUGH = {Home: "root", Scopes: "own", BackendSettings: "options"}


async def surface(root):
    async with open_core(Config(Home(root), {})) as core:
        commands = assemble(core, {}).features.commands
        lines = {*_python(), *_commands(), *_declared_in_source()}
        lines |= {f"chat /{name}" for name in commands.table}
        lines |= {f"entry-points keryx.{kind}s" for kind in KINDS if kind != "feature"}
        lines |= {
            f"{item.kind} {item.name}"
            for item in core.plugins.installed
            if item.distribution == "keryx" and item.kind not in ("feature", "hook")
        }
        for section in core.plugins.sections:
            lines |= {f"variable {section.variable(key)}" for key in section.model_fields}
            lines |= set(_keys(f"setting {section.table}", section))
    return lines


def broken(released, current):
    """What a program written against `released` would trip over."""
    gone = {line for line in released - current if NEEDS not in line}
    demanded = {line for line in current - released if NEEDS in line}
    return sorted(gone | {line for line in demanded if line.partition(NEEDS)[0] in released})


def _keys(prefix, model):
    for key, field in model.model_fields.items():
        yield f"{prefix}.{key}"
        for inner in (field.annotation, *typing.get_args(field.annotation)):
            if inspect.isclass(inner) and hasattr(inner, "model_fields"):
                yield from _keys(f"{prefix}.{key}", inner)


def _python():
    for name in keryx.__all__:
        thing, called = getattr(keryx, name), f"python {name}"
        yield called
        if isinstance(thing, enum.EnumMeta):
            yield from (f"{called}.{member.name} = {member.value}" for member in thing)
        elif inspect.isclass(thing):
            bases = (base.__name__ for base in thing.__mro__[1:])
            yield from (f"{called} is a {base}" for base in bases if base in keryx.__all__)
            yield from _members(thing, _OFFERED.get(name))
        elif inspect.isfunction(thing):
            yield from _parameters(called, thing)
    for kind, offered in _REACHED_THROUGH.items():
        yield from _members(kind, offered)


def _members(kind, offered):
    ours = [base for base in kind.__mro__ if (ROOT / base.__module__.partition(".")[0]).is_dir()]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    names |= {name for base in ours for name in re.findall(r"self\.(\w+)", inspect.getsource(base))}
    made = offered is None and not getattr(kind, "_is_protocol", False)
    for name in names:
        public = not name.startswith("_") or (name == "__init__" and made)
        if public if offered is None else name in offered.split():
            called = f"python {kind.__name__}" + f".{name}" * (name != "__init__")
            yield called
            method = getattr(kind, name, None)
            if inspect.isfunction(method) and method.__name__ == name:
                yield from _parameters(called, method)


def _parameters(called, function):
    if inspect.iscoroutinefunction(function):
        yield f"{called} is awaited"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        yield f"{called} takes {parameter.name if named else str(parameter).partition(':')[0]}"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{called} takes {parameter.name} at {place}"
        if named and parameter.default is parameter.empty:
            yield f"{called}{NEEDS}{parameter.name}"


def _commands():
    for action in build_parser(())._actions:
        yield from (f"keryx takes {flag}" for flag in action.option_strings)
    for words, _, arguments in reference.runnable():
        yield (command := " ".join(words))
        unnamed = [action for action in arguments if not action.option_strings]
        for action in arguments:
            names = action.option_strings or [f"argument {unnamed.index(action)}"]
            yield from (f"{command} takes {name}" for name in names)
            yield from (f"{command} takes {names[-1]} {value}" for value in action.choices or ())
            if action.required and action.nargs != "*":
                yield f"{command}{NEEDS}{names[-1]}"


def _declared_in_source():
    """Routes and tools, which exist at run time only where they are configured."""
    for package in ("agent_core", "connectors", "gateway"):
        for path in (ROOT / package).rglob("*.py"):
            source = path.read_text()
            for method, route in re.findall(r'Route\(\s*"(\w+)",\s*"([^"]+)"', source):
                yield f"route {method} {route}"
            for node in ast.walk(ast.parse(source)) if "@tool(" in source else ():
                decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
                if any(decorator.startswith(("tool(", "_looking")) for decorator in decorators):
                    yield f"tool {node.name}"
                    for argument in [*node.args.args[1:], *node.args.kwonlyargs]:
                        yield f"tool {node.name} takes {argument.arg}"
