"""From probability to mask, by evidence rather than by shape: erosion and smoothing would delete thin branches."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads ndimage on first use, which keeps a quarter of a second out of Slicer's start

from .errors import VesselSegError
from .normalisation import bounding_box
from .pieces import Pieces

CERTAIN = 255  # probabilities are kept as bytes
DEFAULT_SENSITIVITY = 50
FAINTEST_BRIDGE = 25  # below this, most of the probability is the rim of vessels and bone


@dataclass(frozen=True)
class MaskRule:
    """A model's way to turn its probability into a mask.

    Attributes:
        threshold: the probability at a vessel's edge.
        seed_threshold: a piece of the mask is kept if it reaches this probability ...
        smallest_piece_mm3: ... and has at least this volume.
        erode_and_smooth: the dual-path paper's steps first: an opening by one voxel, then a blur of the surface.
        join_pieces: bridge up to four voxels between pieces, where they are half as likely as a branch must be.
    """

    threshold: float
    seed_threshold: float
    smallest_piece_mm3: float
    erode_and_smooth: bool = False
    join_pieces: bool = False

    def apply(self, probability: np.ndarray, voxel_mm3: float, sensitivity: float = DEFAULT_SENSITIVITY) -> np.ndarray:
        """Return a uint8 mask. Sensitivity, from 0 to 100, decides which branches count; edges stay at `threshold`."""
        check_sensitivity(sensitivity)

        def level(*at_least_default_most: float) -> int:
            return int(CERTAIN * np.interp(sensitivity, (0, DEFAULT_SENSITIVITY, 100), at_least_default_most))

        edge, branch = int(CERTAIN * self.threshold), level(0.93, self.threshold, 0.2 * self.threshold)
        box = bounding_box(probability > min(edge, branch))
        inside = probability[box]
        likely = inside > edge
        if branch > edge:
            likely &= _grown(inside > branch)
        elif branch < edge:
            # The doubtful rim of a likely vessel stays out, except where a faint branch leaves through it.
            faint = inside > branch
            likely |= faint & _grown(faint & ~_grown(likely))
        if self.erode_and_smooth:
            likely = (
                scipy.ndimage.gaussian_filter(
                    scipy.ndimage.binary_opening(likely), 0.7, output=np.float32, mode="constant"
                )
                > 0.5
            )
        bridge = max(branch // 2, FAINTEST_BRIDGE)
        pieces = Pieces.bridged(likely, inside, bridge) if self.join_pieces else Pieces.of(likely)
        seeds = inside > level(0.98, self.seed_threshold, self.threshold)
        mask = np.zeros(probability.shape, np.uint8)
        mask[box] = pieces.with_seeds(seeds, self.smallest_piece_mm3 / voxel_mm3)
        return mask


def check_sensitivity(sensitivity: float) -> None:
    if not 0 <= sensitivity <= 100:
        raise VesselSegError(f"The sensitivity {sensitivity:g} is out of range; choose one from 0 to 100.")


def _grown(mask: np.ndarray) -> np.ndarray:
    """Dilate by one voxel in all 26 directions; some twenty times faster than ndimage, for the slider's sake."""
    for axis in range(3):
        before, mask = mask.swapaxes(0, axis), mask.copy()
        after = mask.swapaxes(0, axis)
        after[1:] |= before[:-1]
        after[:-1] |= before[1:]
    return mask
