"""Fails if the top-level modules of a crate import each other in a circle.

Usage: layers.py SRC_DIR[=first,second,...]...

With a list, each module may import only from those before it, and only by that module's own path.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path


def code_of(path: Path) -> str:
    return re.sub(r"//.*", "", path.read_text(encoding="utf-8"))


def first_segments(tree: str) -> Iterator[str]:
    """The first name of each path at the start of `tree`: `a::b` or `{a::{b, c}, d}`."""
    depth, is_first = 0, True
    for token in re.finditer(r"\w+|[{},]", tree):
        match token[0]:
            case "{":
                depth += 1
            case "}":
                depth -= 1
            case ",":
                is_first = depth == 1
            case name if is_first:
                is_first = False
                yield name
        if depth <= 0:
            return


def imports(src: Path) -> dict[str, set[str]]:
    """The names at the crate's root that each top-level module uses."""
    found: dict[str, set[str]] = {}
    for path in sorted(src.rglob("*.rs")):
        parts = path.relative_to(src).with_suffix("").parts
        if parts in (("lib",), ("main",)) or parts[0] == "bin":
            continue
        depth = len(parts) - (parts[-1] == "mod")
        root = r"(?<![\w$:])(?:crate::|" + "super::" * depth + ")"
        # In a nested module, such as a file's tests, `super` is not the root.
        code = re.sub(r"(?m)^ +use super::.*", "", code_of(path))
        names = found.setdefault(parts[0], set())
        for start in re.finditer(root, code):
            names.update(first_segments(code[start.end() :]))
    return found


def exported(src: Path, modules: set[str]) -> dict[str, str]:
    """The module that each of the root's re-exports comes from."""
    root = next(path for path in (src / "lib.rs", src / "main.rs") if path.exists())
    owners: dict[str, str] = {}
    for statement in re.findall(r"\buse [^;]*;", code_of(root)):
        module = None
        for name in re.findall(r"\w+", statement):
            if name in modules:
                module = name
            elif module:
                owners[name] = module
    return owners


def faults(src: Path, order: list[str]) -> Iterator[str]:
    used = imports(src)
    if order:
        for module, names in used.items():
            allowed = order[: order.index(module) + 1] if module in order else []
            for name in sorted(names.difference(allowed)):
                yield f"`{module}` imports `crate::{name}`, which is not a module above it"
        return
    owners = exported(src, set(used))
    graph = {
        module: {owners.get(name, name) for name in names} - {module}
        for module, names in used.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield "a circle of imports: " + " <- ".join(error.args[1])


def main(arguments: list[str]) -> int:
    found = 0
    for argument in arguments:
        src, _, order = argument.partition("=")
        for fault in faults(Path(src), order.split(",") if order else []):
            print(f"{src}: {fault}")
            found += 1
    print(f"layers: {len(arguments)} crates, {found} faults")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
