"""Finds values that a program has changed in a loaded module. Neither its source nor a worker has those."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

Literals = dict[tuple[str, ...], str]
"""The repr of each value, by its name after those of the classes around it."""
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "sort", "clear", "setdefault", "update"}


def _assigned(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
                yield name
            case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), ctx=ast.Store()):
                yield name
            case ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), method) if method in _MUTATORS:
                yield name
            case ast.alias():
                yield node.asname or node.name


def _written_in(body: list[ast.stmt], place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for statement in body:
        match statement:
            case ast.ClassDef():
                yield from _written_in(statement.body, (*place, statement.name))
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError):
                    yield (*place, name), ast.literal_eval(value)


def literals_of(tree: ast.Module) -> Literals:
    """Without what the module itself changes: names that it assigns again, and collections that it fills."""
    counts = Counter(_assigned(tree))
    written = _written_in(tree.body, ())  # A set is left out too, as its repr has no fixed order.
    found = [(path, value) for path, value in written if value not in ([], {}) and type(value) is not set]
    counts.subtract(path[-1] for path, _ in found)
    once = Counter(path for path, _ in found)
    return {path: repr(value) for path, value in found if once[path] == 1 and not counts[path[-1]]}


def is_patched(literals: Literals, module: Mapping[str, Any]) -> bool:
    for (*classes, name), written in literals.items():
        live = module
        for each in classes:
            live = getattr(live.get(each), "__dict__", {})
        # Enumerations, named tuples and slots turn a class's literals into something else.
        is_value = name in live and not (isinstance(live[name], Enum) or hasattr(live[name], "__get__"))
        if is_value and repr(live[name]) != written:
            return True
    return False
