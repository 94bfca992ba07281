"""A program written against a release keeps working: each recorded line must still hold.

``python tests/test_public_api.py`` adds what is new to ``public_api.txt``.
"""

import ast
import copyreg
import inspect
import pickle
import pkgutil
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

from skfair_sampling.cli._main import make_parser

RECORD = Path(__file__).with_name("public_api.txt")
RECORDED = RECORD.read_text().splitlines()
MODULES = ["", ".metrics", ".evaluation", ".model_selection", ".vision", ".exceptions", ".cli"]
PUBLIC = {
    f"skfair_sampling{name}.{item}": getattr(module, item)
    for name in MODULES
    for module in [import_module(f"skfair_sampling{name}")]
    for item in module.__all__
}
OURS = {n: item for n, item in PUBLIC.items() if item.__module__.startswith("skfair_sampling")}
COMMANDS = make_parser()._subparsers._group_actions[0].choices


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if not p.name.startswith("_")]
    return str(inspect.Signature(plain))


def members(name, cls):
    for member, value in inspect.getmembers(cls):
        is_property = isinstance(value, property | cached_property)
        function = getattr(value, "fget", getattr(value, "func", value))
        ours = str(getattr(function, "__module__", "")).startswith("skfair_sampling")
        if ours and not member.startswith("_") and (is_property or inspect.isroutine(value)):
            yield f"{name}.{member}" + ("" if is_property else signature(value))


def public_surface():
    """Yield a line for each public name, method, property and flag, and each pickled path."""
    for name, item in PUBLIC.items():
        if name not in OURS or (inspect.isclass(item) and issubclass(item, Exception)):
            yield name
            continue
        yield name + signature(item)
        yield from members(name, item) if inspect.isclass(item) else ()
    for item in OURS.values():
        if item not in copyreg.dispatch_table and "._" not in item.__module__:
            yield f"pickled as {item.__module__} {item.__name__}"
    for cls, reduce in copyreg.dispatch_table.items():  # which `publish` fills
        if cls.__module__.startswith("skfair_sampling"):
            yield f"pickled as {reduce.args[0].replace(':', ' ')}"
    for command, parser in COMMANDS.items():
        for action in parser._actions[1:]:
            flags = " ".join(action.option_strings) or action.dest
            yield f"skfair-sampling {command} {flags} (default {action.default!r})"


def parameters(text):
    """Return a signature's positional names, each name's default, and its * and **."""
    text = text.replace("<factory>", "factory")
    arguments = ast.parse(f"def f{text}: pass").body[0].args
    positional = [argument.arg for argument in arguments.args]
    padded = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    names = positional + [argument.arg for argument in arguments.kwonlyargs]
    values = [value and ast.unparse(value) for value in padded + arguments.kw_defaults]
    stars = {star for star in ("vararg", "kwarg") if getattr(arguments, star)}
    return positional, dict(zip(names, values, strict=True)), stars


def accepts_every_call_of(old, new):
    old_order, old_defaults, old_stars = parameters(old)
    order, defaults, stars = parameters(new)
    return (
        order[: len(old_order)] == old_order
        and old_stars <= stars
        and all(n in defaults and d in (None, defaults[n]) for n, d in old_defaults.items())
        and all(default for name, default in defaults.items() if name not in old_defaults)
    )


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("(a, b=1, *, c=2, **rest)", True),
        ("(a, b=1, d=3, *, c=2, e=4, **rest)", True),
        ("(a=0, b=1, c=2, **rest)", True),
        ("(a, d=3, b=1, *, c=2, **rest)", False),
        ("(a, b=5, *, c=2, **rest)", False),
        ("(a, b, *, c=2, **rest)", False),
        ("(a, *, b=1, c=2, **rest)", False),
        ("(a, b=1, **rest)", False),
        ("(a, b=1, *, c=2, e, **rest)", False),
        ("(a, b=1, *, c=2)", False),
    ],
)
def test_the_check_tells_growth_from_a_break(new, compatible):
    assert accepts_every_call_of("(a, b=1, *, c=2, **rest)", new) == compatible


def test_every_released_name_takes_every_released_call():
    for line in RECORDED:
        if match := re.fullmatch(r"(skfair_sampling[\w.]*)(\(.*\))?", line):
            item = pkgutil.resolve_name(match[1])
            assert not match[2] or accepts_every_call_of(match[2], signature(item)), line


def test_pickle_finds_every_released_class_and_function():
    for line in RECORDED:
        if match := re.fullmatch(r"pickled as (\S+) (\S+)", line):
            assert pickle.loads(f"c{match[1]}\n{match[2]}\n.".encode()).__name__ == match[2]


def test_every_released_flag_is_there_with_its_default():
    for line in RECORDED:
        if match := re.fullmatch(r"skfair-sampling (\w+) (.+) \(default (.*)\)", line):
            defaults = {
                flag: repr(action.default)
                for action in COMMANDS[match[1]]._actions
                for flag in action.option_strings or [action.dest]
            }
            assert {defaults.get(flag) for flag in match[2].split()} == {match[3]}, line


@pytest.mark.parametrize("name", [name for name in OURS if ".exceptions." not in name])
def test_every_public_name_has_an_example(name):
    assert ">>> " in OURS[name].__doc__


@pytest.mark.parametrize("name", OURS)
def test_the_source_of_every_public_name_can_be_shown(name):
    assert OURS[name].__name__ in inspect.getsource(OURS[name])


if __name__ == "__main__":
    lines = dict.fromkeys([*RECORDED, *public_surface()])
    RECORD.write_text("\n".join(lines) + "\n")
