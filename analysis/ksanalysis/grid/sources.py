"""Fingerprints of code, found by reading imports. Nothing is imported, so JAX stays out of this process."""

import ast
import hashlib
import os
import pkgutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata, util
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from ksanalysis.grid.literals import Literals, is_patched, literals_of

OURS = ("ksanalysis", "ksprotocols")
ABSENT, EDITED = "absent", "changed since it was loaded"
_LOADED_NS = time.time_ns()
_NO_EFFECT = {"ksanalysis.errors", "ksprotocols.errors"}
_DISTRIBUTIONS = {"sklearn": ["scikit-learn"], "jax": ["jax", "jaxlib"]}
_JAX_NUMERICS = ("ENABLE_X64", "DEFAULT_MATMUL_PRECISION", "DEFAULT_PRNG_IMPL", "THREEFRY_PARTITIONABLE")


class Part(NamedTuple):
    kind: str
    """"module" is known by its source, "constant" (module.NAME) by its value, "library" by its version."""
    name: str


class _Source(NamedTuple):
    digest: str
    imports: list[tuple[str, list[str]]]
    """Each module, perhaps relative, with the names taken from it. Those inside functions too."""
    literals: Literals

    @property
    def constants(self) -> dict[str, str]:
        return {path[0]: value for path, value in self.literals.items() if len(path) == 1}


def _spec(module: str) -> ModuleSpec | None:
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    if "." not in module:
        return util.find_spec(module)
    parent = _spec(module.rpartition(".")[0])
    if not (parent and parent.submodule_search_locations):
        return None
    # By its last name alone, since a folder without __init__.py would look for its parent in sys.modules.
    return PathFinder.find_spec(module.rpartition(".")[2], list(parent.submodule_search_locations))


def is_installed(module: str) -> bool:
    spec = _spec(module.partition(".")[0])
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)


def import_folder(module: str) -> str | None:
    """What another process needs on its path to import the module."""
    spec = _spec(module)
    if not (spec and spec.origin and spec.has_location):
        return None
    path, names = Path(spec.origin).absolute(), module.split(".")
    parts = [*path.parent.parts, *([] if spec.submodule_search_locations else [path.name.partition(".")[0]])]
    if parts[-len(names) :] != names:
        raise ImportError(f"{path} cannot be imported as {module}")
    return str(Path(*parts[: -len(names)]))


@cache
def _parse(content: bytes) -> _Source:
    """Comments, docstrings and layout do not count."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # A compiled extension.
        return _Source(hashlib.sha256(content).hexdigest(), [], {})
    imports: list[tuple[str, list[str]]] = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                imports += [(alias.name, []) for alias in node.names]
            case ast.ImportFrom():
                imports.append(("." * node.level + (node.module or ""), [each.name for each in node.names]))
            case ast.Expr(value=ast.Constant(value=str()) as docstring):
                docstring.value, docstring.kind = "", None
    return _Source(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports, literals_of(tree))


def _replaced(module: str) -> bool:
    """Whether the file of a loaded module may no longer be what was loaded."""
    spec = _spec(module) if module in sys.modules else None
    with suppress(OSError):
        return bool(spec and spec.origin and Path(spec.origin).stat().st_ctime_ns > _LOADED_NS)
    return False


def _source(module: str) -> _Source:
    spec = _spec(module)
    if spec and not spec.has_location:
        return _Source("a folder", [], {})
    if spec and spec.origin:
        with suppress(OSError):
            source = _parse(Path(spec.origin).read_bytes())
            patched = is_patched(source.literals, getattr(sys.modules.get(module), "__dict__", {}))
            return source._replace(digest=EDITED, literals={}) if patched or _replaced(module) else source
    return _Source(ABSENT, [], {})


@cache
def _release(library: str) -> str:
    try:
        versions = [metadata.version(name) for name in _DISTRIBUTIONS.get(library, [library])]
    except metadata.PackageNotFoundError:
        versions = sorted({*map(metadata.version, metadata.packages_distributions().get(library, []))})
    return " ".join(versions)


def _accelerators() -> str:
    """The plug-ins through which JAX would reach a GPU, whose sums differ from a CPU's."""
    if os.getenv("JAX_PLATFORMS") == "cpu" or os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    folder = _spec("jax_plugins")
    found = pkgutil.iter_modules((folder and folder.submodule_search_locations) or [])
    names = {each.name for each in found} | {each.name for each in metadata.entry_points(group="jax_plugins")}
    return "".join(f" with {name}" for name in sorted(names))


def _version(library: str) -> str:
    if _spec(library) is None:
        return ABSENT
    if _replaced(library):
        return EDITED
    if library != "jax":
        return _release(library)
    switches = [f" {name}={value}" for name in _JAX_NUMERICS if (value := os.getenv(f"JAX_{name}"))]
    return _release(library) + _accelerators() + "".join(switches)


def state_of(part: Part) -> str:
    if part.kind == "library":
        return "{}.{}".format(*sys.version_info) if part.name == "Python" else _version(part.name)
    if part.kind == "constant":
        module, _, name = part.name.rpartition(".")
        return _source(module).constants.get(name, ABSENT)
    return _source(part.name).digest


def _needed_by(module: str) -> Iterator[Part]:
    spec, parent = _spec(module), module.rpartition(".")[0]
    if parent and parent not in OURS:  # Our top level only gathers names, from every module.
        yield Part("module", parent)
    for written, names in _source(module).imports:
        try:
            imported = util.resolve_name(
                written, module if spec and spec.submodule_search_locations else parent
            )
        except ImportError:
            continue
        if names and imported.startswith(OURS) and _source(imported).constants.keys() >= set(names):
            yield from (Part("constant", f"{imported}.{name}") for name in names)
            continue
        submodules = [f"{imported}.{name}" for name in names if _spec(f"{imported}.{name}")]
        yield from (Part("module", name) for name in submodules)
        if not names or len(submodules) < len(names):
            yield Part("module", imported)


def code_of(modules: Iterable[str], home: str) -> dict[Part, str]:
    """These modules and all that they import. Installed packages count by version, except ours and `home`."""
    code: dict[Part, str] = {}
    waiting = [Part("module", name) for name in modules]
    waiting += [Part("library", name) for name in ("Python", "numpy", "scipy", "sklearn")]
    while waiting:
        part = waiting.pop()
        top = part.name.partition(".")[0]
        if part.kind == "module" and top not in (*OURS, home):
            if top in sys.stdlib_module_names or top == "__main__":
                continue
            if is_installed(top) or _spec(top) is None:
                part = Part("library", top)
        if part not in code and part.name not in _NO_EFFECT:
            code[part] = state_of(part)
            waiting += _needed_by(part.name) if part.kind == "module" else ()
    return dict(sorted(code.items()))
