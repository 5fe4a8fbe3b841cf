"""Only the adapters and the integrations name another library's private parts, or patch it."""

import ast
import re
from pathlib import Path

import pytest

import fastloader

PACKAGE = Path(fastloader.__file__).parent
# The private modules that pickling.py names are all ours.
EXEMPT = ("_adapters", "integrations", "pickling.py")
# Python documents these names, although they start with an underscore.
DOCUMENTED = {"_replace", "_asdict", "_make", "_fields", "_exit", "_getframe"}
# CPython has had this since 3.8, and it is the only way to shm_open: ctypes cannot pass its mode.
STABLE = {"_posixshmem"}
MUTATORS = {"append", "extend", "insert", "update", "setdefault", "pop", "remove", "clear", "add"}
IMPORTERS = {"loaded", "required", "import_module"}
# Python offers these for programs to change.
SETTINGS = {"os.environ", "sys.argv", "sys.path", "sys.modules", "warnings.showwarning"}
# We keep these on objects of other classes.
OUR_MARKS = re.compile(r"_fastloader_\w+|_sample_name|_defined_as")


def is_private(name):
    is_known = name in DOCUMENTED | STABLE or OUR_MARKS.fullmatch(name)
    return bool(re.fullmatch(r"_[A-Za-z]\w*", name)) and not is_known


def called(node):
    """Returns the last name of the function that a node calls, or None."""
    function = getattr(node, "func", None)
    return getattr(function, "id", getattr(function, "attr", None))


def receiver(call):
    """Returns the object whose method is called, or None."""
    return getattr(call.func, "value", None)


def text(node):
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def own_names(trees):
    """Returns the names of the methods, class attributes and attributes of `self` in the trees."""
    names = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                targets = getattr(member, "targets", [getattr(member, "target", member)])
                names.update(getattr(it, "id", getattr(it, "name", "")) for it in targets)
        is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_assigned and getattr(node.value, "id", "") in ("self", "cls"):
            names.add(node.attr)
    return names


class Module:
    """The syntax tree of one of our modules, and the names that it binds to other libraries."""

    def __init__(self, tree):
        self.nodes = list(ast.walk(tree))
        self.foreign, self.ours, self.imported = set(), set(), []
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    path = ".".join(filter(None, [getattr(node, "module", ""), alias.name]))
                    name = (alias.asname or alias.name).partition(".")[0]
                    if getattr(node, "level", 0) or path.startswith("fastloader"):
                        self.ours.add(name)
                    else:
                        self.foreign.add(name)
                        self.imported.append((node, path))
        for node in self.nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.For):
                value = node.iter if isinstance(node, ast.For) else node.value
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                if self.is_foreign(value):
                    self.foreign.update(it.id for it in targets if isinstance(it, ast.Name))

    def is_foreign(self, node):
        """Whether an expression is another library's module, or something that the module holds."""
        if isinstance(node, ast.Attribute | ast.Subscript):
            return self.is_foreign(node.value)
        if isinstance(node, ast.Tuple | ast.List):
            return any(map(self.is_foreign, node.elts))
        if called(node) in ("vars", "getattr") and node.args:
            return self.is_foreign(node.args[0])
        return called(node) in IMPORTERS or getattr(node, "id", "") in self.foreign

    def private_names(self, own):
        for node, path in self.imported:
            if any(map(is_private, path.split("."))):
                yield node
        for node in self.nodes:
            owner, name = None, ""
            if isinstance(node, ast.Attribute):
                owner, name = node.value, node.attr
            elif called(node) in ("getattr", "hasattr", "setattr", "delattr") and node.args[1:]:
                owner, name = node.args[0], text(node.args[1])
            elif isinstance(node, ast.Subscript) and called(node.value) == "vars":
                owner, name = node.value, text(node.slice)
            elif called(node) in ("get", "pop") and called(receiver(node)) == "vars":
                owner, name = receiver(node), text(node.args[0])
            elif re.fullmatch(r"(?!fastloader)\w+(\.\w+)*\._[A-Za-z][\w.]*", text(node)):
                yield node
            is_ours = name in own or getattr(owner, "id", "") in self.ours
            if is_private(name) and (self.is_foreign(owner) or not is_ours):
                yield node

    def patches(self):
        for node in self.nodes:
            changed = None
            if isinstance(node, ast.Attribute | ast.Subscript):
                changed = None if isinstance(node.ctx, ast.Load) else node.value
            elif called(node) in ("setattr", "delattr"):
                changed = node.args[0]
            elif called(node) in MUTATORS and isinstance(node.func, ast.Attribute):
                # `np.append(...)` calls a function, and `module.table.append(...)` changes a table.
                changed = None if isinstance(node.func.value, ast.Name) else node.func.value
            if self.is_foreign(changed) and not SETTINGS & {
                ast.unparse(node),
                ast.unparse(changed),
            }:
                yield node


def findings(tree, own):
    module = Module(tree)
    nodes = {*module.private_names(own), *module.patches()}
    return sorted(f"{node.lineno}: {ast.unparse(node)}" for node in nodes)


def test_only_adapters_and_integrations_know_the_insides_of_other_libraries():
    paths = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py")]
    trees = {p: ast.parse((PACKAGE / p).read_text()) for p in paths if p.parts[0] not in EXEMPT}
    assert Path("transforms/_lowering.py") in trees
    own = own_names([*trees.values(), ast.parse((PACKAGE / "_core.pyi").read_text())])
    found = [f"{path}:{line}" for path, tree in trees.items() for line in findings(tree, own)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "source",
    [
        "from torch.utils.data._utils import collate",
        "from PIL.Image import _initialized",
        "import torch._C",
        "size = image._size",
        "size = getattr(image, '_size', None)",
        "size = vars(image)['_size']",
        "size = vars(image).get('_size')",
        "import torch\ntorch._ours",
        "loaded('torchvision.transforms._presets')",
        "from PIL import Image\nImage.open = fast_open",
        "import torch\nsetattr(torch.Tensor, name, value)",
        "import torch\ndel torch.stack",
        "module = loaded('datasets')\nmodule.Image.decode_example = decode",
        "if cls := getattr(loaded('timm'), 'Mixup'):\n    cls.mix = mix",
        "importlib.import_module('torch').stack = stack",
        "import torch\nfor module in torch.utils, torch.nn:\n    vars(module)['name'] = ours",
        "from PIL import Image\nImage.OPEN['JPEG'] = opener",
        "from PIL import Image\nImage.OPEN.update(openers)",
    ],
)
def test_the_check_finds(source):
    assert len(findings(ast.parse(source), own={"_ours"})) == 1


@pytest.mark.parametrize(
    "source",
    [
        "from ._base import _helper",
        "class Ours:\n    def __init__(self):\n        self._size = 1\nother._size",
        "point._replace(x=1).__class__",
        "import numpy as np\npixels = np.append(a, b)\npixels[0] = 1",
        "import os, sys\nos.environ['A'] = 'b'\nsys.path.insert(0, '.')",
        "name = 'fastloader.transforms._resize'",
    ],
)
def test_the_check_allows(source):
    tree = ast.parse(source)
    assert not findings(tree, own_names([tree]))
