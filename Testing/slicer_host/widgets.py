"""Plain stand-ins for the Slicer and CTK widgets that the panel uses, under their real names."""

import slicer
from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Qt, Signal

from . import mrml


def stored(kind, name, default):
    """A Qt property that only holds its value."""
    return Property(
        kind,
        lambda self: vars(self).get(f"_{name}", default),
        lambda self, value: vars(self).update({f"_{name}": value}),
    )


def row(parent, *children):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class qMRMLWidget(QtWidgets.QWidget):
    def setMRMLScene(self, scene):
        self.scene = scene


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    """Always open, so that pictures show everything."""

    text = Property(str, QtWidgets.QGroupBox.title, QtWidgets.QGroupBox.setTitle)
    collapsed = stored(bool, "collapsed", False)


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files, Writable = QtCore.QDir.Dirs, QtCore.QDir.Files, QtCore.QDir.Writable
    filters = stored(int, "filters", 0)
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self.line.text(), lambda self, path: self.line.setText(path))

    def __init__(self, parent=None):
        super().__init__(parent)
        self.line = QtWidgets.QLineEdit()
        self.line.textChanged.connect(self.currentPathChanged)
        row(self, self.line, QtWidgets.QToolButton(text="..."))


class ctkSliderWidget(QtWidgets.QWidget):
    valueChanged = Signal(float)
    value = Property(
        float, lambda self: float(self.slider.value()), lambda self, value: self.slider.setValue(round(value))
    )

    def __init__(self, parent=None):
        super().__init__(parent)
        self.slider, number = QtWidgets.QSlider(Qt.Horizontal, maximum=100), QtWidgets.QSpinBox(maximum=100)
        self.slider.valueChanged.connect(number.setValue)
        self.slider.valueChanged.connect(lambda value: self.valueChanged.emit(float(value)))
        row(self, self.slider, number)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it selects the first node that appears, unless it may be empty."""

    currentNodeChanged = Signal(object)
    nodeTypes = stored("QStringList", "nodeTypes", ())
    noneEnabled = stored(bool, "noneEnabled", False)
    noneDisplay = stored(str, "noneDisplay", "None")
    currentNodeID = Property(str, lambda self: self.node.GetID() if self.node else "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self.node, self.box = None, QtWidgets.QComboBox()
        row(self, self.box)

    def setMRMLScene(self, scene):
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndCloseEvent):
            scene.AddObserver(event, lambda *_: self.setCurrentNode(self.node))
        self.setCurrentNode(None)

    def currentNode(self):
        return self.node

    def setCurrentNode(self, node):
        nodes = [n for kind in self.nodeTypes for n in slicer.util.getNodesByClass(kind) if n.GetClassName() == kind]
        if node not in nodes:
            node = None if self.noneEnabled or not nodes else nodes[0]
        self.box.clear()
        self.box.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self.node:
            self.node = node
            self.currentNodeChanged.emit(node)


class qMRMLSegmentEditorWidget(qMRMLWidget):
    """The real editor's logic and history, without its effects."""

    def __init__(self, parent=None):
        super().__init__(parent)
        self.logic, self.node = slicer.vtkSlicerSegmentEditorLogic(), None
        self.logic.SetMRMLApplicationLogic(mrml.application_logic)
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self.logic.SetMaximumNumberOfUndoStates(20)
        row(self, QtWidgets.QLabel("Slicer's Segment Editor appears here.", alignment=Qt.AlignCenter, enabled=False))

    def setMRMLScene(self, scene):
        self.logic.SetMRMLScene(scene)

    def setMRMLSegmentEditorNode(self, node):
        self.node = node
        self.logic.SetSegmentEditorNode(node)

    def segmentationNode(self):
        return self.node.GetSegmentationNode()

    def setSegmentationNode(self, node):
        self.logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)

    def currentSegmentID(self):
        return self.node.GetSelectedSegmentID() or ""

    def setCurrentSegmentID(self, segment_id):
        self.logic.SetCurrentSegmentID(segment_id)

    def saveStateForUndo(self):
        self.logic.SaveStateForUndo()

    def undo(self):
        self.logic.Undo()

    def redo(self):
        self.logic.Redo()

    def _needs_views(self, *_arguments):
        pass

    setActiveEffect = installKeyboardShortcuts = uninstallKeyboardShortcuts = _needs_views
    removeViewObservations = updateWidgetFromMRML = _needs_views


STAND_INS = {
    widget.__name__: widget
    for widget in (
        qMRMLWidget,
        ctkCollapsibleButton,
        ctkPathLineEdit,
        ctkSliderWidget,
        qMRMLNodeComboBox,
        qMRMLSegmentEditorWidget,
    )
}


class UiLoader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        if class_name not in STAND_INS:
            return super().createWidget(class_name, parent, name)
        widget = STAND_INS[class_name](parent)
        widget.setObjectName(name)
        return widget


class UiFile(QtCore.QFile):
    """Opens for reading whatever the mode, which arrives as a plain integer."""

    def open(self, _mode):
        return super().open(QtCore.QIODevice.ReadOnly)
