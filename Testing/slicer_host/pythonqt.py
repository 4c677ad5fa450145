"""PySide objects dressed to behave as PythonQt's do, so that code which passes here can work in Slicer."""

import enum
import functools
import inspect
import json
import traceback
import weakref
from pathlib import Path

from PySide6 import QtCore, QtGui, QtWidgets

API_PATH = Path(__file__).resolve().parents[3] / "shared" / "slicer-api.json"
_api = json.loads(API_PATH.read_bytes()) if API_PATH.exists() else {"classes": {}, "qt_classes": {}}
CLASSES = _api["classes"] | _api["qt_classes"]

slot_errors = []  # Qt only prints an exception in a slot; tests look here
_timers = weakref.WeakSet()
_single_shots = []


@functools.cache
def _offered(class_name):
    """Return all names and signal signatures that a class has in Slicer, or None if it is not on record."""
    if class_name not in CLASSES:
        return None
    entry = CLASSES[class_name]
    members = [
        m for kind in ("properties", "slots", "invokables", "decorators", "methods") for m in entry.get(kind, ())
    ]
    signals = entry.get("signals", [])
    names = {member.partition("(")[0] for member in members + signals} | set(signals)
    return names.union(*(_offered(base) or () for base in entry.get("bases", ())))


def wrap(value):
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    return Wrapped(value) if isinstance(value, QtCore.QObject | QtWidgets.QTableWidgetItem) else value


def _called_positionally(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*(argument.real if isinstance(argument, Wrapped) else argument for argument in arguments)))

    return call


def _guarded(slot, signal_arguments):
    """PythonQt passes as many of the signal's arguments as a plain function names, and all to anything else."""
    parameters = inspect.signature(slot).parameters.values()
    takes_all = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters)
    count = signal_arguments if takes_all else min(signal_arguments, len(parameters))

    def call(*arguments):
        try:
            slot(*map(wrap, arguments[:count]))
        except Exception as error:
            traceback.print_exc()
            slot_errors.append(error)

    return call


class Wrapped:
    """Properties are attributes, unknown names are errors, and signals are connected by their signatures."""

    def __init__(self, real):
        object.__setattr__(self, "real", real)

    def __eq__(self, other):
        return isinstance(other, Wrapped) and other.real is self.real

    def __hash__(self):
        return id(self.real)

    def __getattr__(self, name):
        if name == "name" and not self._is_property(name):
            name = "objectName"
        self._check(name)
        if self._is_property(name):
            return wrap(self.real.property(name) if not self._is_stand_in_property(name) else getattr(self.real, name))
        member = getattr(self.real, name)
        if isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f"connect to {name} by its full signature: PythonQt may pick another overload")
        return _called_positionally(member)

    def __setattr__(self, name, value):
        self._check(name)
        if not self._is_property(name):
            raise AttributeError(f"{type(self.real).__name__} has no property {name}")
        self.real.setProperty(name, value)

    def className(self):
        return type(self.real).__name__

    def connect(self, signature, slot):
        self._check(signature)  # PythonQt would only return False, which hides a slip
        name, _, arguments = signature.rstrip(")").partition("(")
        guarded = _guarded(slot, len(arguments.split(",")) if arguments else 0)
        signal = getattr(self.real, name)
        (signal[bool] if signature == "clicked(bool)" else signal).connect(guarded)
        return True

    def _check(self, name):
        offered = _offered(type(self.real).__name__)
        if offered is not None and name not in offered:
            raise AttributeError(f"Slicer's {type(self.real).__name__} has no {name}")

    def _is_property(self, name):
        return isinstance(self.real, QtCore.QObject) and self.real.metaObject().indexOfProperty(name) >= 0

    def _is_stand_in_property(self, name):
        return isinstance(inspect.getattr_static(type(self.real), name, None), QtCore.Property)


class WrappedClass:
    """Makes wrapped objects, and gives the class's enums as plain integers."""

    def __init__(self, real):
        self.real = real

    def __call__(self, *arguments, **keywords):
        made = _called_positionally(self.real)(*arguments, **keywords)
        if self.real is QtCore.QTimer:
            _timers.add(made.real)
        return made

    def __getattr__(self, name):
        if self.real is QtCore.QTimer and name == "singleShot":
            return _single_shot
        member = getattr(self.real, name)
        return wrap(member) if isinstance(member, enum.Enum) else _called_positionally(member)


def _single_shot(milliseconds, function):
    def fire():
        _single_shots.remove(function)
        _guarded(function, 0)()

    _single_shots.append(function)
    QtCore.QTimer.singleShot(milliseconds, fire)


def has_pending_work():
    return bool(_single_shots) or any(timer.isActive() and not timer.isSingleShot() for timer in _timers)


def qt_class(name):
    for package in (QtCore, QtGui, QtWidgets):
        if not name.startswith("_") and hasattr(package, name):
            return WrappedClass(getattr(package, name))
    raise AttributeError(name)
