"""From a scan's values to a network's input, for training and inference alike.

Two steps. `measure` finds, from the whole scan, the linear map into the modality's own units: multiples of
brain for TOF, HU for CTA. `Normalisation.compress` then squeezes those units for the network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

SAMPLE_STEP = 3  # statistics read every third voxel along each axis
# With its background zeroed, a scan keeps under a tenth of its box; a head fills about half of its own.
SPARSE_SHARE = 0.2
# Without brain to measure, the bright arteries are taken to be this many times as bright.
ARTERY_OVER_BRAIN = 6.0
AIR_HU = -1000.0
DENSEST_HU = 3071.0


@dataclass(frozen=True)
class Levels:
    """A value v of the scan is (v - offset) / scale in the modality's units."""

    offset: float = 0.0
    scale: float = 1.0


def sample_of(values: np.ndarray) -> np.ndarray:
    return values[::SAMPLE_STEP, ::SAMPLE_STEP, ::SAMPLE_STEP].astype(np.float32)


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """Return the smallest box around the true voxels, or the whole array if there are none."""
    plane = np.asarray(mask.any(axis=0))
    spans = (np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) if len(span) else slice(0, None) for span in spans)


def is_sparse(signal: np.ndarray) -> bool:
    """Tell whether the voxels with signal are a vessel tree on an empty background, rather than a head."""
    return bool(signal[bounding_box(signal)].mean() < SPARSE_SHARE)


def brain_levels(values: np.ndarray) -> Levels:
    """Map no signal to 0 and brain to 1, whatever the scan's scale, offset, padding or coverage."""
    # Sampling from the corner of the non-empty box makes the sample the same under any padding.
    sample = sample_of(values[bounding_box(values != 0)])
    above_padding = sample[sample > sample.min()]
    floor = min(0.0, float(np.percentile(above_padding, 0.1) if len(above_padding) else sample.min()))
    has_signal = sample > floor
    signal = np.sort(sample[has_signal]) - np.float32(floor)
    if not len(signal):
        return Levels(floor)
    if is_sparse(has_signal):
        return Levels(floor, float(signal[int(0.95 * len(signal))]) / ARTERY_OVER_BRAIN)
    # A median weighted by squared intensity: noise in the air counts for little, and the cap holds vessels back.
    weight = np.cumsum(np.minimum(signal / signal[int(0.9 * len(signal))], 1) ** 2, dtype=np.float64)
    return Levels(floor, float(signal[np.searchsorted(weight, weight[-1] / 2)]))


def z_score_levels(values: np.ndarray) -> Levels:
    """Give the head a mean of 0 and a deviation of 1."""
    brain = brain_levels(values)
    sample = sample_of(values)
    head = sample[sample >= brain.offset + 0.4 * brain.scale]
    return Levels(float(head.mean()), float(head.std()) or 1.0) if len(head) else brain


def _compress_tof(brains: "Tensor") -> "Tensor":
    return brains.clamp(0, 30).mul_(0.5).add_(0.5).log_().mul_(2)


def _compress_cta(hu: "Tensor") -> "Tensor":
    # Steep around brain, where thin vessels are 30 HU brighter, and flat in dense bone.
    excess = hu.clamp(AIR_HU, DENSEST_HU).sub_(40).mul_(0.01)
    return excess.abs().add_(1).log_().copysign_(excess)


@dataclass(frozen=True)
class Normalisation:
    """`air` is the value of empty space and `tissue` the least value of the head, both in the modality's units."""

    measure: Callable[[np.ndarray], Levels]
    compress: Callable[["Tensor"], "Tensor"]
    air: float
    tissue: float


NORMALISATIONS = {
    "brain-log": Normalisation(brain_levels, _compress_tof, air=0.0, tissue=0.5),
    "z-score": Normalisation(z_score_levels, lambda scores: scores, air=-3.0, tissue=-2.0),
    "hounsfield-log": Normalisation(lambda _: Levels(), _compress_cta, air=AIR_HU, tissue=-200.0),
}
