"""Public names, their signatures and attributes, and the commands' flags."""

import dataclasses
import inspect

import typer

import arena
from arena.cli import app
from tests.release.pins import check, losses

SPECIAL = {"__call__", "__enter__", "__exit__", "__iter__", "__len__", "__getitem__", "_repr_html_"}


def signature(function):
    """A new argument passes only if old calls still work: it has a default, and comes last."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name[0] != "_"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {
        "async": inspect.iscoroutinefunction(function),
        "positional": [p.name for p in named if p.kind != p.KEYWORD_ONLY],
        "rest": {p.kind.name: True for p in parameters if p not in named},
        "keywords": {p.name: True for p in named if p.kind != p.POSITIONAL_ONLY},
        "defaults": {p.name: repr(p.default) for p in named if p.default is not p.empty},
        "required": " ".join(p.name for p in named if p.default is p.empty),
    }


def describe(name, thing):
    if not inspect.isclass(thing):
        return {name: signature(thing)}
    if issubclass(thing, Exception):
        return {name: {base.__name__: True for base in thing.__mro__}}
    members = {member for member in dir(thing) if member in SPECIAL or member[0] != "_"}
    if dataclasses.is_dataclass(thing):
        members |= {field.name for field in dataclasses.fields(thing) if field.name[0] != "_"}
    found = {name: dict.fromkeys(sorted(members), True)}
    if thing is not arena.Judge:
        found[f"{name}()"] = signature(thing)
    for member in sorted(members - SPECIAL):
        if inspect.isroutine(method := getattr(thing, member, None)):
            found[f"{name}.{member}"] = signature(method)
    return found


def test_public_names():
    found = {}
    for name in arena.__all__:
        found |= describe(name, getattr(arena, name))
    check("names", found)


def test_flags():
    group = typer.main.get_command(app)
    found = {}
    for name, command in {"arena": group, **group.commands}.items():
        options = [p for p in command.params if p.param_type_name == "option"]
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        found[name] = {
            "arguments": [takes(argument, argument.nargs == -1) for argument in arguments],
            "flags": {
                flag: takes(option, option.multiple) | {"switch": option.is_flag}
                for option in options
                for flag in (*option.opts, *option.secondary_opts)
            },
        }
    check("flags", found)


def takes(parameter, many):
    """Only what allows a call is named, so that allowing more passes."""
    allowed = {"many": many, "optional": not parameter.required}
    found = {name: True for name, true in allowed.items() if true}
    return found | ({"default": str(parameter.default)} if parameter.default else {})


def test_a_pin_allows_additions_and_nothing_else():
    pinned = {"keys": {"a": 1}, "order": ["x", "y"]}
    assert losses(pinned, {"keys": {"a": 1, "b": 2}, "order": ["x", "y", "z"], "new": 0}) == []
    assert losses(pinned, {"keys": {"b": 1}, "order": ["y"]}) == [
        "/keys/a is gone",
        "/order/0 was 'x' and is 'y'",
        "/order/1 is gone",
    ]
