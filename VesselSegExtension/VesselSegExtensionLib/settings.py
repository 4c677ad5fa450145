"""The panel's settings, kept in the module's parameter node so that they are saved with the scene."""

from collections.abc import Callable
from typing import Any

from VesselSegLogic.commands import DEVICES

NODES = {"Volume": "volumeSelector", "Region": "roiSelector"}
CHOICES = {"Modality": ("modalityBox", ("auto", "tof", "cta")), "Device": ("deviceBox", DEVICES)}
PATHS = {"Weights": "weightsPath", "BatchInput": "batchInputPath", "BatchOutput": "batchOutputPath"}


class Settings:
    def __init__(self, ui: Any, parameterNode: Callable[[], Any], onChanged: Callable[[], None]) -> None:
        self._ui, self._parameterNode, self._onChanged = ui, parameterNode, onChanged
        self.isPaused = False  # while the scene closes or loads, widgets change without the user
        signals = {
            "currentNodeChanged(vtkMRMLNode*)": NODES.values(),
            "currentIndexChanged(int)": [widget for widget, _ in CHOICES.values()],
            "currentPathChanged(QString)": PATHS.values(),
        }
        for signal, widgets in signals.items():
            for widget in widgets:
                getattr(ui, widget).connect(signal, self._store)

    def modelOptions(self) -> dict[str, Any]:
        modality, device = (self._choice(name) for name in CHOICES)
        return {"modality": modality, "device": device, "weights": self._ui.weightsPath.currentPath or None}

    def restore(self) -> None:
        """Set the widgets from the scene."""
        node, self.isPaused = self._parameterNode(), True
        for name, widget in NODES.items():
            if (chosen := node.GetNodeReference(name)) or getattr(self._ui, widget).noneEnabled:
                getattr(self._ui, widget).setCurrentNode(chosen)
        for name, (widget, values) in CHOICES.items():
            stored = node.GetParameter(name)
            getattr(self._ui, widget).currentIndex = values.index(stored) if stored in values else 0
        for name, widget in PATHS.items():
            getattr(self._ui, widget).currentPath = node.GetParameter(name)
        self.isPaused = False
        self._store()

    def _choice(self, name: str) -> str:
        widget, values = CHOICES[name]
        return values[getattr(self._ui, widget).currentIndex]

    def _store(self, _value: Any = None) -> None:
        if self.isPaused:
            return
        node = self._parameterNode()
        for name, widget in NODES.items():
            node.SetNodeReferenceID(name, getattr(self._ui, widget).currentNodeID or None)
        for name in CHOICES:
            node.SetParameter(name, self._choice(name))
        for name, widget in PATHS.items():
            node.SetParameter(name, getattr(self._ui, widget).currentPath)
        self._onChanged()
