"""`slicer.app`, and the modules `qt`, `ctk`, `slicer.i18n` and `slicer.packaging`."""

import functools
import sys
from types import ModuleType, SimpleNamespace

import slicer
from PySide6 import QtCore, QtWidgets

from . import mrml, pythonqt, widgets


class qSlicerApplication(QtCore.QObject):
    """Slicer as started with `--no-main-window --testing`."""

    aboutToQuit = QtCore.Signal()
    startupCompleted = QtCore.Signal()
    applicationName = QtCore.Property(str, lambda _: "Slicer")
    temporaryPath = QtCore.Property(str, lambda _: mrml.temporary_folder.name)

    def __init__(self):
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        super().__init__()
        self.exit_status = None

    def processEvents(self):
        self.qt.processEvents()

    def exit(self, status=0):
        self.exit_status = status

    def testingEnabled(self):
        return True

    def layoutManager(self):
        return None

    def topLevelWidgets(self):
        return []

    def applicationLogic(self):
        return mrml.application_logic

    def coreIOManager(self):
        return mrml.IOManager()

    def commandOptions(self):
        return SimpleNamespace(noMainWindow=True)

    def moduleManager(self):
        return SimpleNamespace(module=lambda name: getattr(slicer.modules, name.lower(), None))


@functools.cache
def instance():
    return qSlicerApplication()


def add_module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)


def _no_installing(*_arguments, **_options):
    raise RuntimeError("the host installs nothing")


def install():
    slicer.app = pythonqt.Wrapped(instance())
    stand_ins = {name: pythonqt.WrappedClass(widget) for name, widget in widgets.STAND_INS.items()}
    vars(slicer).update({name: widget for name, widget in stand_ins.items() if name.startswith("q")})
    add_module("ctk", **{name: widget for name, widget in stand_ins.items() if name.startswith("ctk")})
    loading = {"QUiLoader": pythonqt.WrappedClass(widgets.UiLoader), "QFile": pythonqt.WrappedClass(widgets.UiFile)}
    add_module("qt", __getattr__=pythonqt.qt_class, **loading)
    add_module("slicer.i18n", tr=lambda text: text, translate=lambda _context, text: text)
    add_module("slicer.packaging", pip_install=_no_installing, pip_uninstall=_no_installing)
