"""A case of a batch, open in the scene to be checked and corrected."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from VesselSegLogic.batch.records import EDITED_MASK, record_verdict, write_summary
from VesselSegLogic.masks import Provenance
from VesselSegLogic.scan import Scan

from .vesselSegment import VERSION_TAG, VesselSegment
from .volumes import RAS_LPS, showInSlices


class CaseReview:
    def __init__(self, output: Path, case: str, scan: Scan, mask: np.ndarray, provenance: Provenance) -> None:
        self.output, self.case = output, case
        self._scan, self._provenance = scan, provenance
        self._saved = Scan(mask, scan.affine)
        values = (
            scan.values if scan.values.dtype.itemsize < 8 else scan.values.astype(np.float32)
        )  # Slicer has no int64
        self.volumeNode = slicer.util.addVolumeFromArray(values, RAS_LPS @ scan.affine, case)
        self._vessels = VesselSegment.create(self.volumeNode)
        self.segmentationNode: Any = self._vessels.node
        self._vessels.write(mask, self.volumeNode)
        self._vessels.recordMethod(provenance)
        self._vessels.showSurface()
        showInSlices(self.volumeNode)

    @property
    def isOpen(self) -> bool:
        return all(node.GetScene() for node in (self.volumeNode, self.segmentationNode))

    def saveEdits(self) -> None:
        """Write the vessels beside the automatic mask, if they have changed."""
        from VesselSegLogic.batch.figures import describe_case  # SimpleITK would slow Slicer's start
        from VesselSegLogic.writing import write_mask

        if not self.isOpen or not (parts := self._vesselSegments()):
            return
        masks = [
            slicer.util.arrayFromSegmentBinaryLabelmap(self.segmentationNode, part, self.volumeNode) for part in parts
        ]
        edited = Scan(np.logical_or.reduce(masks).view(np.uint8), self._saved.affine)
        if not np.array_equal(edited.values, self._saved.values):
            write_mask(edited, replace(self._provenance, edited="yes"), self.output / self.case / EDITED_MASK)
            self._saved = edited
            describe_case(self.output / self.case, self._scan, measure=False)
            write_summary(self.output)

    def accept(self) -> None:
        self._judge("accepted")

    def reject(self) -> None:
        self._judge("rejected")

    def close(self) -> None:
        """Save the edits and remove the nodes, unless they hold work that the edited mask cannot."""
        self.saveEdits()
        if not self.isOpen:
            return
        isOnlySegment = tuple(self.segmentationNode.GetSegmentation().GetSegmentIDs()) == (self._vessels.segmentId,)
        if isOnlySegment and self._vessels.liesOn(self.volumeNode):
            slicer.mrmlScene.RemoveNode(self.segmentationNode)
            slicer.mrmlScene.RemoveNode(self.volumeNode)
        else:
            self.segmentationNode.SetDisplayVisibility(False)

    def _judge(self, verdict: str) -> None:
        self.saveEdits()
        record_verdict(self.output, self.case, verdict)
        write_summary(self.output)

    def _vesselSegments(self) -> list[str]:
        """The vessel segment and the trees isolated from it, but none that the user added for another purpose."""
        segmentation = self.segmentationNode.GetSegmentation()
        return [name for name in segmentation.GetSegmentIDs() if segmentation.GetSegment(name).HasTag(VERSION_TAG)]
