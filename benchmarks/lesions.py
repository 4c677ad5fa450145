"""Aneurysms, stenoses and occlusions of exact shape, each drawn into its own crop of a real head.

Like `drawn`, this shares no code with the training simulator.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from VesselSegLogic import Scan
from VesselSegLogic.pieces import NEIGHBOURS

from .drawn import blurred

Segmenter = Callable[[Scan], np.ndarray]
SAC_DIAMETERS_MM = (2, 3, 4, 6, 9, 13, 18, 25)
SAC_KINDS = ("bright", "dim", "uneven", "against bone")
NECK_MM = 1.0  # its length
SPACING = np.array([0.6, 0.45, 0.45])
VOXEL_MM = float(SPACING.mean())
BONE = {"tof": lambda brains: brains < 0.35, "cta": lambda hu: hu > 300}  # in TOF, bone and air are dark


class Head:
    """A head without bright vessels, in its modality's units, and the soft places in its lower half."""

    def __init__(self, scan: Scan, modality: str) -> None:
        self.scan, self.modality = scan, modality
        coarse = ndimage.uniform_filter(scan.values[::2, ::2, ::2].astype(np.float32), 2)
        hard = BONE[modality](coarse) | (coarse < -200)
        self.room, self.nearest = ndimage.distance_transform_edt(~hard, 2 * scan.spacing, return_indices=True)
        pieces, _ = ndimage.label(self.room > 9)
        brain = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
        inside = np.argwhere(ndimage.distance_transform_edt(~brain, 2 * scan.spacing) < 8.5)
        inside = inside[BONE[modality](coarse)[tuple(self.nearest[(slice(None), *inside.T)])]]
        self.places = inside[inside[:, 0] < np.median(inside[:, 0])]

    def site(self, rng: np.random.Generator, least_mm: float, most_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a point in mm at such a distance from bone, and the direction to that bone."""
        room = self.room[tuple(self.places.T)]
        place = rng.choice(self.places[(room >= least_mm) & (room <= most_mm)])
        towards = (self.nearest[(slice(None), *place)] - place) * self.scan.spacing
        return place * 2 * self.scan.spacing, towards / np.linalg.norm(towards)


class Crop:
    """A cube of a head. `along`, `out` and `side` are each voxel's mm from its middle, on turned axes."""

    def __init__(self, rng: np.random.Generator, head: Head, middle: np.ndarray, out: np.ndarray, mm: float) -> None:
        self.rng, self.modality = rng, head.modality
        shape = tuple(np.rint(mm / SPACING).astype(int))
        self.middle = SPACING * (np.array(shape) / 2 + rng.uniform(-1, 1, 3))
        scale, start = SPACING / head.scan.spacing, (middle - self.middle) / head.scan.spacing
        self.tissue = ndimage.affine_transform(head.scan.values, scale, start, shape, np.float32, 1, mode="nearest")
        along = np.cross(out, rng.standard_normal(3))
        along /= np.linalg.norm(along)
        self.axes = np.array([along, out, np.cross(along, out)])
        offsets = np.moveaxis(np.indices(shape), 0, -1) * SPACING - self.middle
        self.along, self.out, self.side = np.moveaxis(offsets @ self.axes.T, -1, 0).astype(np.float32)

    def scan(self, distance: np.ndarray, flow: np.ndarray | float = 1.0) -> Scan:
        """Fill where `distance` to the lumen is negative, at `flow` times an artery's contrast."""
        is_tof = self.modality == "tof"
        level, gain, noise = (1, self.rng.uniform(3, 8), 0.05) if is_tof else (40, self.rng.uniform(260, 500), 6)
        share = np.clip(0.5 - distance / VOXEL_MM, 0, 1)
        image = self.tissue + blurred(share * (level + gain * flow - self.tissue), SPACING)
        image += self.rng.normal(0, noise, image.shape)
        return Scan(np.abs(image) if is_tof else image, np.diag([*SPACING[::-1], 1]))

    def index(self, points: np.ndarray) -> np.ndarray:
        """From rows of (along, out, side) to columns of array indices."""
        return ((points @ self.axes + self.middle) / SPACING).T

    def width(self, mask: np.ndarray, across: int, at: float, reach_mm: float) -> float:
        """Return the diameter of a circle as large as the mask's section, across one of the turned axes."""
        steps = np.arange(-reach_mm, reach_mm, 0.1)
        disc = np.array([point for point in itertools.product(steps, steps) if np.hypot(*point) < reach_mm])
        inside = ndimage.map_coordinates(mask, self.index(np.insert(disc, across, at, axis=1)), np.float32, 1)
        return float(2 * np.sqrt(np.count_nonzero(inside > 0.5) * 0.01 / np.pi))

    def joins(self, mask: np.ndarray, mm: float) -> bool | None:
        """Tell whether the axis is one piece from `mm` before the middle to as far after; None if an end is missed."""
        ends = np.rint(self.index(np.array([[-mm, 0, 0], [mm, 0, 0]]))).astype(int)
        first, second = ndimage.label(mask, NEIGHBOURS)[0][tuple(ends)]
        return bool(first == second) if first and second else None


@dataclass(frozen=True)
class Sac:
    kind: str
    diameter_mm: float
    covered: float
    diameter_error_mm: float
    neck_mm: float
    neck_error_mm: float


def sacs(head: Head, segment: Segmenter, repeats: int) -> Iterator[Sac]:
    """A sphere on a short neck on a straight artery. Its middle is the crop's."""
    for seed, (_, kind, diameter) in enumerate(itertools.product(range(repeats), SAC_KINDS, SAC_DIAMETERS_MM)):
        rng, radius = np.random.default_rng(seed), diameter / 2
        artery = rng.uniform(1.1, 2.1)
        neck = min(radius * rng.uniform(0.6, 0.85), 1.3 * artery)
        middle, out = head.site(rng, *((radius - 0.3, radius + 0.7) if kind == "against bone" else (radius + 2, 40)))
        if kind != "against bone":
            out = Rotation.from_quat(rng.standard_normal(4)).apply(out)
        crop = Crop(rng, head, middle, out, max(40, diameter + 24))
        base = -np.sqrt(radius**2 - neck**2)  # where the neck meets the sphere
        axis = base - NECK_MM - artery
        to_artery = np.hypot(crop.out - axis, crop.side) - artery
        to_sphere = np.sqrt(crop.along**2 + crop.out**2 + crop.side**2) - radius
        to_neck = np.maximum(np.hypot(crop.along, crop.side) - neck, np.abs(crop.out - axis / 2) + axis / 2)
        flow = np.full(to_sphere.shape, rng.uniform(0.3, 0.5) if kind == "dim" else rng.uniform(0.75, 1))
        if kind == "uneven":  # a jet along one wall, and slow flow at the dome
            swirl = ndimage.gaussian_filter(rng.standard_normal(flow.shape), max(radius / 3, 0.8) / SPACING)
            flow = np.clip(0.62 + 0.2 * (crop.along - crop.out) / radius + 0.15 * swirl / swirl.std(), 0.2, 1)
        flow += (1 - flow) * np.clip(1 - to_artery / NECK_MM, 0, 1)
        mask = segment(crop.scan(np.minimum(to_artery, np.minimum(to_sphere, to_neck)), flow))
        yield Sac(
            kind,
            diameter,
            float(mask[to_sphere < 0].mean()),
            crop.width(mask, 1, 0, radius + 1.5) - diameter,
            2 * neck,
            crop.width(mask, 1, base - NECK_MM / 2, neck + 1.5) - 2 * neck,
        )


def coverage_figures(covered: np.ndarray) -> str:
    return (
        f"of {len(covered)}: {np.count_nonzero(covered < 0.2)} dropped (under 20%), {np.count_nonzero(covered >= 0.7)} "
        f"at least 70% covered, median {np.median(covered):.2f}"
    )


def aneurysm_figures(found: list[Sac]) -> str:
    covered = np.array([sac.covered for sac in found])
    diameters = sum(abs(sac.diameter_error_mm) <= max(VOXEL_MM, 0.1 * sac.diameter_mm) for sac in found)
    necks = sum(abs(sac.neck_error_mm) <= max(VOXEL_MM, 0.1 * sac.neck_mm) for sac in found)
    short = Counter(sac.kind for sac in found if sac.covered < 0.7)
    return (
        f"{coverage_figures(covered)}, least {covered.min():.2f}; "
        f"{diameters} diameters and {necks} necks within a voxel or 10%{f'; short: {dict(short)}' if short else ''}"
    )


def stenosis_figures(head: Head, segment: Segmenter, repeats: int) -> str:
    errors, joined, bridged = [], [], []
    shapes = [(stenosis, 0) for stenosis in (0.5, 0.6, 0.7)] + [(0, gap) for gap in (2, 4)]
    for seed, (_, diameter, (stenosis, gap)) in enumerate(itertools.product(range(repeats), (2, 3, 4, 5), shapes)):
        rng = np.random.default_rng(seed)
        middle, out = head.site(rng, 10, 40)
        crop = Crop(rng, head, middle, Rotation.from_quat(rng.standard_normal(4)).apply(out), 40)
        radius = diameter / 2 * (1 - stenosis * np.exp(-((crop.along / diameter) ** 2)))
        distance = np.hypot(crop.out, crop.side) - radius
        mask = segment(crop.scan(np.maximum(distance, gap / 2 - np.abs(crop.along)) if gap else distance))
        if gap:
            bridged.append(crop.joins(mask, 8) is not False)
            continue
        joined.append(bool(crop.joins(mask, 8)))
        if (left := diameter * (1 - stenosis)) >= 1:
            errors.append(crop.width(mask, 0, 0, diameter / 2) - left)
    close = np.count_nonzero(np.abs(errors) <= VOXEL_MM / 2)
    return (
        f"{close} of {len(errors)} diameters within half a voxel, mean error {np.mean(errors):+.2f} mm; "
        f"{sum(joined)} of {len(joined)} connected; {sum(bridged)} of {len(bridged)} gaps bridged or with a side lost"
    )
