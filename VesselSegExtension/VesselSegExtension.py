"""VesselSeg's Slicer module. Slicer finds these four classes by name; the work is in `VesselSegExtensionLib`."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# In a checkout the engine lies one folder up, where Slicer does not look. Installed, it lies beside this file.
_CHECKOUT = Path(__file__).resolve().parent.parent
if (_CHECKOUT / "VesselSegLogic").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

from VesselSegExtensionLib import tasks  # noqa: E402
from VesselSegExtensionLib.logic import Logic  # noqa: E402
from VesselSegExtensionLib.panel import Panel  # noqa: E402


class VesselSegExtension(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("VesselSeg")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations"]
        parent.contributors = ["The VesselSeg developers"]
        parent.helpText = _(
            "Choose a head TOF-MRA or CTA and press Segment. The result holds the lumen of every vessel that is bright "
            "with flow or contrast: arteries, veins, sinuses and aneurysms, in the scalp and neck too. Sensitivity "
            "adds or drops faint branches and keeps your edits. Everything runs on this computer, without a network."
        )
        parent.acknowledgementText = _(
            "Trained on simulated vessels and on public data from ICBM, BraVa, the Visible Human Project and the "
            "SCI Institute. Research software, not a medical device."
        )


class VesselSegExtensionLogic(Logic, ScriptedLoadableModuleLogic):
    """All that the panel does, without dialogs: `VesselSegExtensionLogic().segment(volumeNode)`."""


class VesselSegExtensionWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = VesselSegExtensionLogic()
        form = slicer.util.loadUI(self.resourcePath("UI/VesselSegExtension.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.panel = Panel(self.ui, self.logic)

    def enter(self) -> None:
        self.panel.editor.enter()

    def exit(self) -> None:
        self.panel.editor.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
        tasks.stopAll()


class VesselSegExtensionTest(ScriptedLoadableModuleTest):
    def test_theSampleIsSegmented(self) -> None:
        from VesselSegLogic.metrics import dice
        from VesselSegLogic.samples import sample_paths

        logic = VesselSegExtensionLogic()
        volume = logic.loadSample()
        segmentation = logic.segment(volume)
        truth = slicer.util.loadVolume(str(sample_paths("tof")[1]), {"show": False})
        segmentId = segmentation.GetSegmentation().GetNthSegmentID(0)
        mask = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segmentId, volume)
        self.assertGreater(dice(mask, slicer.util.arrayFromVolume(truth)), 0.85)
        slicer.mrmlScene.RemoveNode(truth)
        self.delayDisplay(_("The sample was segmented correctly."))
