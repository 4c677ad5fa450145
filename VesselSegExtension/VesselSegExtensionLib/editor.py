"""Slicer's Segment Editor, embedded. Its history is also the Undo of the slider and of a second run."""

from typing import Any

import slicer

from VesselSegLogic.masks import SEGMENT_ID

SINGLETON_TAG = "VesselSeg"


class Editor:
    def __init__(self, widget: Any) -> None:
        self.widget = widget
        self._attachToScene()

    def edit(self, segmentationNode: Any, volumeNode: Any) -> None:
        if self.widget.segmentationNode() is not segmentationNode:
            self.widget.setSegmentationNode(segmentationNode)
            if segmentationNode:
                self.widget.setSourceVolumeNode(volumeNode)
                self.select(SEGMENT_ID)

    def segmentId(self) -> str:
        """Return the selected segment, on which the other sections work."""
        return self.widget.currentSegmentID() or SEGMENT_ID

    def select(self, segmentId: str) -> None:
        self.widget.setCurrentSegmentID(segmentId)

    def saveStateForUndo(self) -> None:
        self.widget.saveStateForUndo()

    def enter(self) -> None:
        self.widget.installKeyboardShortcuts()

    def exit(self) -> None:
        self.widget.setActiveEffect(None)
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()

    def sceneWillClose(self) -> None:
        self.widget.setSegmentationNode(None)
        self.widget.removeViewObservations()

    def sceneChanged(self) -> None:
        self._attachToScene()
        self.widget.updateWidgetFromMRML()

    def _attachToScene(self) -> None:
        node = slicer.mrmlScene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(SINGLETON_TAG)
            node = slicer.mrmlScene.AddNode(node)
        self.widget.setMRMLSegmentEditorNode(node)
        self.widget.setMRMLScene(slicer.mrmlScene)
