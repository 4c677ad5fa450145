"""The scene, the module logics and file input and output, all from slicer-core."""

import importlib.util
import tempfile
from pathlib import Path
from types import SimpleNamespace

import slicer
import vtk

LOGICS = {
    "Colors": "vtkMRMLColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Terminologies": "vtkSlicerTerminologiesModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Models": "vtkSlicerModelsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "VolumeRendering": "vtkSlicerVolumeRenderingLogic",
}
application_logic = slicer.vtkSlicerApplicationLogic()
temporary_folder = tempfile.TemporaryDirectory(prefix="slicer-host-")


def install():
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application_logic.SetMRMLScene(scene)
    application_logic.SetTemporaryPath(temporary_folder.name)
    cache, data_io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(temporary_folder.name)
    data_io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(data_io)

    resources = Path(importlib.util.find_spec("trame_slicer").origin).parent / "resources"
    slicer.modules = SimpleNamespace()
    for name, class_name in LOGICS.items():
        logic = getattr(slicer, class_name)()
        if name in ("Terminologies", "VolumeRendering"):
            logic.SetModuleShareDirectory(str(resources / "terminologies" if name == "Terminologies" else resources))
        logic.SetMRMLApplicationLogic(application_logic)
        logic.SetMRMLScene(scene)
        application_logic.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), SimpleNamespace(name=name, logic=lambda logic=logic: logic))
    scene.AddObserver(scene.NodeAddedEvent, _add_to_hierarchy)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_from_hierarchy)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _add_to_hierarchy(scene, _event, node):
    if node.IsA("vtkMRMLDisplayableNode") and not scene.IsImporting():
        hierarchy = scene.GetSubjectHierarchyNode()
        hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_from_hierarchy(scene, _event, node):
    if node.IsA("vtkMRMLDisplayableNode") and not scene.IsClosing():
        hierarchy = scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)


class IOManager:
    """What `slicer.util`'s load and save functions call."""

    def loadNodes(self, file_type, properties, loaded, _messages=None):
        path = properties["fileName"]
        if file_type == "SceneFile":
            return slicer.mrmlScene.ReadFromMRB(path, properties.get("clear", False))
        name = properties.get("name") or Path(path).name.partition(".")[0]
        readers = {
            "VolumeFile": lambda: slicer.modules.volumes.logic().AddArchetypeVolume(
                path, name, int(properties.get("labelmap", False))
            ),
            "SegmentationFile": lambda: slicer.modules.segmentations.logic().LoadSegmentationFromFile(path),
            "ModelFile": lambda: slicer.modules.models.logic().AddModel(path),
        }
        if node := readers[file_type]():
            loaded.AddItem(node)
        return bool(node)

    def fileWriterFileType(self, node):
        return node.GetClassName()

    def saveNodes(self, file_type, properties, _messages=None):
        if file_type == "SceneFile":
            return slicer.mrmlScene.WriteToMRB(str(properties["fileName"]))
        node = slicer.mrmlScene.GetNodeByID(properties["nodeID"])
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetFileName(str(properties["fileName"]))
        return bool(node.GetStorageNode().WriteData(node))
