"""Puts the adapters' hooks on other libraries' functions, and takes them off again.

A Python function is hooked by exchanging its code, so that the hook is also reached under any name
that a script or a library has imported it by. A builtin can be redirected in C, to the same end.
Anything else is replaced where it is looked up. In each case the hook runs only on a thread whose
`deferring.state` has a fetch.
"""

from __future__ import annotations

import abc
import contextlib
import functools
import importlib
import inspect
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeVar

from .. import _core
from .._base import deferring
from .._base.deferring import Fetch, Report, state
from .._base.frameworks import loaded
from .._base.patches import is_foreign, last_look, library_of, look_again
from .._base.versions import has_changed, too_old

Hook = TypeVar("Hook", bound=Callable[..., Any])
_MISSING = object()
_NUMBER = "the number of the swap"


class _Declaration(NamedTuple):
    place: str
    hook: Callable[..., Any]
    unless: Callable[[], str] | None
    where_defined: bool
    under_any_name: bool

    @property
    def title(self) -> str:
        return self.place.replace(":", ".")


_Declarations = tuple[_Declaration, ...]
_declarations: list[_Declaration] = []
_adapters: list[tuple[str, str]] = []


def hook(
    *places: str,
    unless: Callable[[], str] | None = None,
    where_defined: bool = False,
    under_any_name: bool = False,
) -> Callable[[Hook], Hook]:
    """Declares that `function(original, ...)` stands in for a library's function during a fetch.

    The hook of a Python function gets all of its parameters, with the defaults filled in, by
    position wherever they can be given so. Any other hook gets the arguments as they were given.

    Args:
        places: Each is "module:name" or "module:Class.method".
        unless: Returns a reason to leave the function alone in this epoch, or "".
        where_defined: Hooks an inherited method in the library's class that defines it, and so
            for all of its heirs. Otherwise only the named class gets the hook.
        under_any_name: Redirects a builtin itself, and so also the calls of those who hold it.
    """

    def declare(function: Hook) -> Hook:
        options = unless, where_defined, under_any_name
        _declarations.extend(_Declaration(at, function, *options) for at in places)
        _installer.expire()
        return function

    return declare


def declare_with(module: str, adapter: str) -> None:
    """Has an adapter that imports an optional module imported once the program has loaded that."""
    _adapters.append((module, adapter))


class _Swap(abc.ABC):
    """Passes a call to `hooked` on a fetching thread, unless torch is compiling it."""

    def __init__(self, original: Callable[..., Any], declarations: _Declarations) -> None:
        self.original, self.state, self._declarations = original, state, declarations
        self.expire()

    def expire(self) -> None:
        self.hooked: Callable[..., Any] = self._first_call
        self.is_compiling = getattr(loaded("torch.compiler"), "is_dynamo_compiling", bool)

    def _first_call(self, /, *arguments: Any, **options: Any) -> Any:
        """Looking for patches takes milliseconds, which a dataset without images never spends."""
        hooked = self.original
        for declaration in self._declarations:
            if declaration.unless is None or not declaration.unless():
                hooked = functools.partial(declaration.hook, hooked)
        self.hooked = hooked
        return hooked(*arguments, **options)

    @abc.abstractmethod
    def install(self) -> None: ...

    @abc.abstractmethod
    def remove(self) -> None: ...


@functools.cache
def _dispatching_code(parameters: str, arguments: str, cells: int) -> CodeType:
    """Compiles a function that passes its arguments on. A constant says which swap it serves.

    The function has the library's globals, and torch.compile refuses an object as a constant, so
    it finds the swap by an import.
    """
    free = "".join(f"_cell{n}, " for n in range(cells))
    find = f"import fastloader as _swap; _swap = _swap._adapters.hooks.code_swaps[{_NUMBER!r}]"
    is_off = "_swap.is_compiling() or _swap.state.fetch is None"
    call = f"(_swap.original if {is_off} else _swap.hooked)({arguments})"
    # The branch that never runs gives the code as many free variables as the closure has cells.
    body = f"{find}; return {call} if 1 else ({free})"
    source = f"def outer({free}):\n  def inner({parameters}): {body}\n"
    code = compile(source, __file__, "exec")
    for _ in "outer", "inner":
        code = next(item for item in code.co_consts if isinstance(item, CodeType))
    return code


class _CodeSwap(_Swap):
    """Hooks a Python function, which keeps its identity, signature and source."""

    def __init__(self, function: FunctionType, code: CodeType, declarations: _Declarations) -> None:
        """Raises TypeError if a hook cannot take this release's parameters."""
        self._function, self._own_code = function, code
        original = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        original.__kwdefaults__ = function.__kwdefaults__
        super().__init__(original, declarations)

        names, count = code.co_varnames, code.co_argcount
        positional, keywords = list(names[:count]), names[count : count + code.co_kwonlyargcount]
        rest = iter(names[count + len(keywords) :])
        star = [f"*{next(rest)}"] if code.co_flags & inspect.CO_VARARGS else []
        stars = [f"**{next(rest)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
        for signature in (inspect.signature(each.hook) for each in declarations):
            signature.bind_partial(original, *positional, **dict.fromkeys(keywords))
        arguments = [*positional, *star, *(f"{name}={name}" for name in keywords), *stars]
        if code.co_posonlyargcount:
            positional.insert(code.co_posonlyargcount, "/")
        parameters = [*positional, *(star or ["*"] * bool(keywords)), *keywords, *stars]
        ours = _dispatching_code(", ".join(parameters), ", ".join(arguments), len(code.co_freevars))
        number = len(code_swaps)
        code_swaps.append(self)
        kept = "co_name", "co_qualname", "co_filename", "co_firstlineno", "co_freevars"
        self._code = ours.replace(
            co_consts=tuple(number if item == _NUMBER else item for item in ours.co_consts),
            **{name: getattr(code, name) for name in kept if hasattr(code, name)},
        )

    def install(self) -> None:
        if self._function.__code__ is self._own_code:
            self._function.__code__ = self._code

    def remove(self) -> None:
        if self._function.__code__ is self._code:
            self._function.__code__ = self._own_code


code_swaps: list[_CodeSwap] = []


class _AttributeSwap(_Swap):
    """Hooks a builtin, or a method in a class that only inherits it."""

    def __init__(self, owner: Any, name: str, declarations: _Declarations) -> None:
        self._owner, self._name, self._namespace = owner, name, vars(owner)
        self._own_value = self._namespace.get(name, _MISSING)
        original = getattr(owner, name)
        super().__init__(original, declarations)

        @functools.wraps(original)
        def dispatch(*arguments: Any, **options: Any) -> Any:
            is_off = self.is_compiling() or state.fetch is None
            return (original if is_off else self.hooked)(*arguments, **options)

        self._value = dispatch

    def install(self) -> None:
        if self._namespace.get(self._name, _MISSING) is self._own_value:
            setattr(self._owner, self._name, self._value)

    def remove(self) -> None:
        if self._namespace.get(self._name) is not self._value:
            return  # The user has patched it meanwhile.
        if self._own_value is _MISSING:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._own_value)


class _BuiltinSwap(_Swap):
    """Hooks a builtin, which keeps its identity. It raises TypeError if C cannot redirect that."""

    def __init__(self, builtin: Callable[..., Any], declarations: _Declarations) -> None:
        super().__init__(_core.copy_builtin(builtin), declarations)
        self._builtin = builtin

    def _dispatch(self, /, *arguments: Any, **options: Any) -> Any:
        is_off = self.is_compiling() or state.fetch is None
        return (self.original if is_off else self.hooked)(*arguments, **options)

    def install(self) -> None:
        _core.redirect(self._builtin, self._dispatch)

    def remove(self) -> None:
        _core.redirect(self._builtin, None)


def _attribute_swap(owner: Any, name: str, declarations: _Declarations) -> _Swap:
    if any(declaration.under_any_name for declaration in declarations):
        with contextlib.suppress(TypeError):
            return _BuiltinSwap(getattr(owner, name), declarations)
    return _AttributeSwap(owner, name, declarations)


def _locate(declaration: _Declaration) -> tuple[Any, str, Any] | None:
    """Returns a place's owner, name and value, or None if the program has no such thing."""
    module, _, path = declaration.place.partition(":")
    *owners, name = path.split(".")
    owner = loaded(module)
    for attribute in owners:
        owner = getattr(owner, attribute, None)
    if not isinstance(owner, type):
        return (owner, name, getattr(owner, name)) if hasattr(owner, name) else None
    definer = next((cls for cls in owner.__mro__ if name in vars(cls)), None)
    if definer is None:
        return None
    if declaration.where_defined and library_of(definer.__module__) != library_of(module):
        return None
    return definer if declaration.where_defined else owner, name, vars(definer)[name]


def _function_in(value: Any) -> Any:
    if isinstance(value, property):
        return value.fget
    return value.__func__ if isinstance(value, staticmethod | classmethod) else value


def _is_users(value: Any, library: str) -> bool:
    defined_in = getattr(_function_in(value), "__globals__", {}).get("__name__")
    return library_of(defined_in) != library and is_foreign(value)


class _Installer:
    """Keeps the hooks on for as long as any thread is fetching.

    Attributes:
        obstacles: Why hooks on imported libraries have been left off, whatever `unless` says.
    """

    def __init__(self) -> None:
        self.obstacles: list[str] = []
        self._lock = threading.RLock()
        self._users: set[Fetch] = set()  # A count could not tell how far Ctrl-C let a call get.
        self._swaps: Sequence[_Swap] = ()
        self._are_all_on = False  # It stays False if Ctrl-C cuts a change short.
        self._code_swaps: dict[tuple[Any, ...], _CodeSwap] = {}  # These are slow to make.
        # The swaps were chosen with this many modules imported, and these values in their places.
        self._modules, self._look = -1, last_look()
        self._found: list[tuple[Mapping[str, Any], str, Any]] = []

    def expire(self) -> None:
        self._modules = -1

    def update(self) -> None:
        """Takes in what has been imported since the last call, or patched before `look_again`."""
        if self._look is not (look := last_look()):
            if any(namespace.get(name) is not value for namespace, name, value in self._found):
                self.expire()
            for swap in self._swaps:
                swap.expire()
            self._look = look
        if self._modules == len(sys.modules):
            return
        for module, adapter in _adapters:
            if loaded(module) is not None and not too_old(library_of(module)):
                importlib.import_module(adapter, __package__)
        with self._lock:
            self._remove()
            self._swaps, self._modules = self._choose(), len(sys.modules)
            if self._users:
                self._install()

    def _choose(self) -> list[_Swap]:
        self.obstacles, self._found = [], []
        functions: dict[FunctionType, dict[Any, _Declaration]] = {}
        attributes: dict[tuple[Any, str], dict[Any, _Declaration]] = {}
        for declaration in _declarations:
            if (found := _locate(declaration)) is None:
                continue
            (owner, name, value), library = found, library_of(declaration.title)
            self._found.append((vars(owner), name, vars(owner).get(name)))
            if (obstacle := too_old(library)) or _is_users(value, library):
                self.obstacles.append(obstacle or f"{declaration.title} has been patched")
            elif type(function := _function_in(value)) is FunctionType and name in vars(owner):
                functions.setdefault(function, {})[declaration.hook] = declaration
            else:
                attributes.setdefault((owner, name), {})[declaration.hook] = declaration
        swaps: list[_Swap] = [
            _attribute_swap(*place, tuple(hooks.values())) for place, hooks in attributes.items()
        ]
        for function, hooks in functions.items():
            key = function, function.__code__, tuple(hooks.values())
            try:
                if key not in self._code_swaps:
                    self._code_swaps[key] = _CodeSwap(*key)
            except TypeError:
                title = next(iter(hooks.values())).title
                detail = f"{title} has other parameters"
                self.obstacles.append(has_changed(library_of(title), detail))
            else:
                self._code_swaps[key].expire()
                swaps.append(self._code_swaps[key])
        return swaps

    def _install(self) -> None:
        for swap in self._swaps:
            swap.install()
        self._are_all_on = True

    def _remove(self) -> None:
        self._are_all_on = False
        for swap in self._swaps:
            swap.remove()

    def acquire(self, fetch: Fetch) -> None:
        self.update()
        with self._lock:
            self._users.add(fetch)
            if not self._are_all_on:
                self._install()

    def release(self, fetch: Fetch) -> None:
        """Undoes an `acquire`, however far that got."""
        with self._lock:
            self._users.discard(fetch)
            if not self._users:
                self._remove()

    def after_fork(self) -> None:
        """A child, such as a worker of torch's own loader, starts without hooks."""
        self._lock, self._users = threading.RLock(), set()
        self._remove()
        type(state).fetch = None
        vars(state).clear()


_installer = _Installer()
os.register_at_fork(after_in_child=_installer.after_fork)
acquire, release, update = _installer.acquire, _installer.release, _installer.update


def obstacles() -> list[str]:
    """Returns why any hooks are left off at present."""
    _choose_again()
    conditions = dict.fromkeys(each.unless for each in _declarations if each.unless)
    reasons = [*_installer.obstacles, *(unless() for unless in conditions)]
    return list(dict.fromkeys(filter(None, reasons)))


def prepare_for_workers() -> None:
    """Does what each forked worker would otherwise do for itself, in every epoch."""
    _installer.update()
    _search_once()


_search_once = functools.cache(obstacles)


def _choose_again() -> None:
    look_again()
    _installer.expire()
    _installer.update()


@contextlib.contextmanager
def hooked(
    store: _core.Store | None = None, settle: bool = False, is_repeat: bool = False
) -> Iterator[Report]:
    """Defers this thread's calls and reports on them.

    Args:
        store: The JPEG index to use.
        settle: Whether to compute what outlives the block.
        is_repeat: Whether to trust the last look for patches, which takes milliseconds.
    """
    report = Report()
    fetch, outer = Fetch(store, report=report), state.fetch
    if not is_repeat:
        _choose_again()
    acquire(fetch)
    state.fetch, start = fetch, time.thread_time_ns()
    try:
        yield report
        if settle:
            deferring.settle(fetch)
    finally:
        report.ns = time.thread_time_ns() - start
        state.fetch = outer
        deferring.forget(fetch)
        release(fetch)
