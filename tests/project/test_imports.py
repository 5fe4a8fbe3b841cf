"""An import of our code stands inside a function only to put off an optional or a slow library.

import-linter checks the layers. This keeps a cycle within one layer from being hidden.
"""

import ast
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "fastloader"
ALWAYS_INSTALLED = {"numpy", "PIL", "braceexpand", "charset_normalizer", "rich", "fastloader"}
IMPORTERS = "import_module", "required"
LOADED_AT_ONCE = (ALWAYS_INSTALLED | sys.stdlib_module_names) - {"ssl", "asyncio"}
IMPORTERS = ("import_module", "required")


def imports_in(node, package, modules, in_function=False):
    """Yields each imported module's name, its line, and whether a function holds the import."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, node.lineno, in_function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        names = (f"{base}.{alias.name}" for alias in node.names)
        for name in {name if name in modules else base for name in names}:
            yield name, node.lineno, in_function
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(IMPORTERS):
        if isinstance(name := node.args[0], ast.Constant):
            yield importlib.util.resolve_name(name.value, package), node.lineno, in_function
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        in_function |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child, package, modules, in_function)


def hidden_imports(folder):
    files = {}
    for file in folder.rglob("*.py"):
        parts = file.relative_to(folder.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = file, ".".join(parts[:-1])
    imports = {
        module: list(imports_in(ast.parse(file.read_bytes()), package, files))
        for module, (file, package) in files.items()
    }

    def loads_an_optional_library(module, seen):
        if module not in files:
            return module.partition(".")[0] not in LOADED_AT_ONCE
        eager = {name for name, _, in_function in imports[module] if not in_function} - seen
        seen |= eager
        return any(loads_an_optional_library(name, seen) for name in eager)

    return sorted(
        f"{module}:{line} imports {name}"
        for module, found in imports.items()
        for name, line, in_function in found
        if in_function and name in files and not loads_an_optional_library(name, set())
    )


def test_no_import_of_ours_hides_in_a_function():
    assert hidden_imports(PACKAGE) == []


@pytest.mark.parametrize(
    "statement",
    ["from . import b", "from .b import x", "import fastloader.b", "import_module('.b')"],
)
def test_the_check_finds_a_hidden_import(tmp_path, statement):
    folder = tmp_path / "fastloader"
    folder.mkdir()
    (folder / "a.py").write_text(f"def f():\n    {statement}")
    (folder / "b.py").write_text("import os, numpy\nfrom . import a, c")
    (folder / "c.py").write_text("if TYPE_CHECKING:\n    import torch\ndef g():\n    import torch")
    assert hidden_imports(folder) == ["fastloader.a:2 imports fastloader.b"]
    for optional in "import torch", "tf = required('tensorflow')":
        (folder / "c.py").write_text(optional)
        assert hidden_imports(folder) == []


def test_a_source_tree_without_the_extension_says_how_to_build_it(tmp_path):
    shutil.copytree(
        PACKAGE, tmp_path / "fastloader", ignore=shutil.ignore_patterns("*.so", "*.pyc")
    )
    command = [sys.executable, "-c", "import fastloader"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "C extension is not built for this Python: run `make`" in done.stderr
