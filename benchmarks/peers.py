"""The peers that run for real, as a whole process: `python -m benchmarks.peers NAME SCAN MASK`.

Each gives a score, which is cut at a level and rid of islands. TubeTK needs `pip install itk-tubetk`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from VesselSegLogic import Scan, read_scan
from VesselSegLogic.commands import libraries_silenced
from VesselSegLogic.metrics import dice
from VesselSegLogic.modality import decide_modality
from VesselSegLogic.normalisation import bounding_box, brain_levels
from VesselSegLogic.pieces import Pieces
from VesselSegLogic.writing import write_image

SMALLEST_PIECE_MM3 = 30
BONE_HU = 650
FRANGI_SIGMAS_MM = (0.6, 1.0, 1.8)
TUBETK_SEEDS_PER_LITRE = 100


def contrast(scan: Scan, modality: str) -> np.ndarray:
    """Return brightness over brain, where about 1 is a clear vessel. In CT, bone is dilated and removed."""
    if modality == "tof":
        return np.maximum(scan.values / np.float32(brain_levels(scan.values).scale) - 1, 0)
    bone = ndimage.maximum_filter(scan.values > BONE_HU, 2 * np.rint(1.2 / scan.spacing).astype(int) + 1)
    return np.maximum(scan.values - np.float32(40), 0) / 120 * ~bone


def frangi(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    from skimage import filters

    sigmas = np.divide(FRANGI_SIGMAS_MM, spacing.mean())
    return filters.frangi(np.minimum(image, 3), sigmas, gamma=0.15, black_ridges=False)


def tubetk(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Follow ridges from the strongest line-like spots, on a grid of cubic voxels, which TubeTK needs."""
    import itk

    step = float(np.prod(spacing) ** (1 / 3))
    cubic = (
        ndimage.zoom(np.minimum(image, 3), spacing / step, order=1) if np.ptp(spacing) > 0.01 else np.minimum(image, 3)
    )
    smooth = ndimage.gaussian_filter(cubic, 0.5 / step)
    spots = (smooth - ndimage.gaussian_filter(cubic, 1.5 / step)) * (smooth > 0.6)
    source, seeds = (itk.image_from_array((100 * array).astype(np.float32)) for array in (smooth, spots))
    tracer = itk.TubeTK.SegmentTubes.New(Input=source)
    tracer.SetMinCurvature(0)
    tracer.SetMinRoundness(0.02)
    tracer.SetMinRidgeness(0.5)
    tracer.SetMinLevelness(0)
    tracer.SetRadiusInObjectSpace(0.8 / step)
    tracer.SetBorderInIndexSpace(3)
    tracer.SetSeedMask(seeds)
    tracer.SetUseSeedMaskAsProbabilities(True)
    tracer.SetSeedExtractionMinimumProbability(10)
    tracer.SetSeedMaskMaximumNumberOfPoints(5 + int(TUBETK_SEEDS_PER_LITRE * cubic.size * step**3 / 1e6))
    tracer.SetOptimizeRadius(True)
    with libraries_silenced(stream=1):
        tracer.ProcessSeeds()
    tubes = (itk.array_from_image(tracer.GetTubeMaskImage()) > 0).astype(np.float32)
    return ndimage.zoom(tubes, np.divide(image.shape, tubes.shape), order=1)


@dataclass(frozen=True)
class Peer:
    enhance: Callable[[np.ndarray, np.ndarray], np.ndarray]
    level: float

    def score(self, scan: Scan, modality: str) -> np.ndarray:
        image = contrast(scan, modality)
        box = bounding_box(image > 0)
        image[box] = self.enhance(image[box], scan.spacing)
        return image

    def mask(self, scan: Scan, modality: str, score: np.ndarray | None = None) -> np.ndarray:
        likely = (self.score(scan, modality) if score is None else score) > self.level
        return Pieces.of(likely).with_seeds(likely, SMALLEST_PIECE_MM3 / scan.voxel_mm3).view(np.uint8)

    def tuned(self, scan: Scan, modality: str, label: np.ndarray, region: np.ndarray) -> tuple["Peer", np.ndarray]:
        """Return the peer at the level that gives the best Dice on this very label, and its mask."""
        score = self.score(scan, modality)
        peers = [replace(self, level=self.level * factor) for factor in 1.3 ** np.arange(-5, 5)]
        best = max(peers, key=lambda peer: dice(peer.mask(scan, modality, score) * region, label))
        return best, best.mask(scan, modality, score)


PEERS = {"threshold": Peer(lambda image, _: image, 0.8), "frangi": Peer(frangi, 0.1), "tubetk": Peer(tubetk, 0.3)}

if __name__ == "__main__":
    peer_name, scan_path, mask_path = sys.argv[1:]
    given = read_scan(scan_path)
    write_image(Scan(PEERS[peer_name].mask(given, decide_modality(given).name), given.affine), Path(mask_path))
