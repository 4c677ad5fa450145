"""The base classes of a scripted module, and its loading."""

import importlib.util
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace

import slicer

from .application import add_module, instance


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__

    def runTest(self):
        getattr(sys.modules[self.__module__], f"{self.moduleName}Test")().runTest()


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        if node := slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode"):
            return node
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(self.moduleName)
        return slicer.mrmlScene.AddNode(node)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, *_arguments, **_options):
        print(message)

    def runTest(self):
        for name in dir(type(self)):
            if name.startswith("test"):
                getattr(self, name)()


class qSlicerScriptedLoadableModuleWidget(SimpleNamespace):
    pass


class qSlicerScriptedLoadableModule:
    def __init__(self, path, code):
        self.name, self.path, self._code, self._widget = path.stem, str(path), code, None

    def widgetRepresentation(self):
        """Build the panel when it is first opened, and clean it up at the end, as Slicer does."""
        import qt

        if not self._widget:
            parent = slicer.qMRMLWidget()
            parent.setLayout(qt.QVBoxLayout())
            self._widget = getattr(self._code, f"{self.name}Widget")(parent)
            self._widget.setup()
            instance().aboutToQuit.connect(self._widget.cleanup)
        return qSlicerScriptedLoadableModuleWidget(self=lambda: self._widget)


def install():
    bases = (
        ScriptedLoadableModule,
        ScriptedLoadableModuleWidget,
        ScriptedLoadableModuleLogic,
        ScriptedLoadableModuleTest,
    )
    add_module("slicer.ScriptedLoadableModule", **{base.__name__: base for base in bases})
    slicer.qSlicerScriptedLoadableModule = qSlicerScriptedLoadableModule
    slicer.qSlicerScriptedLoadableModuleWidget = qSlicerScriptedLoadableModuleWidget


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    code = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(code)
    module = qSlicerScriptedLoadableModule(path, code)
    setattr(slicer.modules, path.stem.lower(), module)
    setattr(slicer.modules, f"{path.stem}Instance", getattr(code, path.stem)(module))
