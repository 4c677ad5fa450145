"""Vessel shapes as chains of spheres, and their diseases. Nothing here knows the modality."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from .fields import chance, direction, log_uniform

STEP_MM = 0.25  # between the spheres of a chain
THINNEST_RADIUS_MM = 0.15


class Kind(enum.IntEnum):
    ARTERY = 0
    VEIN = 1
    SAC = 2


def artery_or_vein(rng: Generator) -> Kind:
    return Kind(int(rng.integers(2)))


@dataclass(frozen=True)
class Vessel:
    """Spheres along a centreline. `flow` is each one's brightness, where a healthy trunk has 1."""

    points: np.ndarray
    radii: np.ndarray
    flow: np.ndarray
    kind: Kind = Kind.ARTERY

    def part(self, chosen: np.ndarray) -> Self:
        return replace(self, points=self.points[chosen], radii=self.radii[chosen], flow=self.flow[chosen])


def wander(rng: Generator, count: int, scale_mm: float, columns: int = 1) -> np.ndarray:
    """Return noise of unit variance along a chain, smooth over `scale_mm`, shaped (count, columns)."""
    phases = np.arange(count)[:, None, None] * (STEP_MM / scale_mm) * rng.standard_normal((columns, 6))
    return np.cos(phases + rng.uniform(0, 2 * np.pi, (columns, 6))).sum(axis=-1) / np.sqrt(3)


def evenly_spaced(points: np.ndarray, smoothing_mm: float) -> np.ndarray:
    """Resample a polyline to `STEP_MM` and round its corners. Columns after the third are carried along."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points[:, :3], axis=0), axis=1))])
    steps = np.arange(0, along[-1] + STEP_MM, STEP_MM)
    chain = np.column_stack([np.interp(steps, along, column) for column in points.T])
    return gaussian_filter1d(chain, smoothing_mm / STEP_MM, axis=0, mode="nearest")


def tube(rng: Generator, points: np.ndarray, radius: float, kind: Kind = Kind.ARTERY, taper: float = 1.0) -> Vessel:
    """Give a centreline a gently varying calibre, which ends at `taper` times its start."""
    count = len(points)
    radii = radius * np.geomspace(1, taper, count) * np.exp(0.08 * wander(rng, count, 3 + 2 * radius)[:, 0])
    return Vessel(points, np.maximum(radii, THINNEST_RADIUS_MM), np.ones(count), kind)


def winding_path(rng: Generator, heading: np.ndarray, length_mm: float, radius: float) -> np.ndarray:
    """Return a centreline from the origin; thin vessels bend more tightly than thick ones."""
    count = max(int(length_mm / STEP_MM), 4)
    bends = wander(rng, count, log_uniform(rng, 2, 9) + 2.5 * radius, columns=3)
    headings = heading + rng.uniform(0.15, 1.1) * bends
    return np.cumsum(STEP_MM * headings / np.linalg.norm(headings, axis=1, keepdims=True), axis=0)


def through(path: np.ndarray, point: np.ndarray) -> np.ndarray:
    return path - path[len(path) // 2] + point


def with_branches(rng: Generator, parent: Vessel, generations: int, spacing_mm: float = 22) -> list[Vessel]:
    """Return the vessel and a tree grown from it, with a branch about every `spacing_mm`."""
    tree = [parent]
    for _ in range(rng.poisson(len(parent.points) * STEP_MM / spacing_mm) if generations else 0):
        fork = rng.integers(len(parent.points) - 1)
        radius = min(parent.radii[fork] * rng.uniform(0.25, 0.85), 1.8)
        heading = direction(rng) + (parent.points[fork + 1] - parent.points[fork]) / STEP_MM * rng.uniform(0, 1)
        path = parent.points[fork] + winding_path(rng, heading, rng.uniform(12, 45), radius)
        tree += with_branches(rng, tube(rng, path, radius, parent.kind, rng.uniform(0.5, 1)), generations - 1)
    return tree


def grown_tree(rng: Generator, point: np.ndarray, radius: float, kind: Kind = Kind.ARTERY) -> list[Vessel]:
    path = through(winding_path(rng, direction(rng), rng.uniform(50, 100), radius), point)
    trunk = tube(rng, path, radius, kind, rng.uniform(0.65, 1))
    tree = with_branches(rng, trunk, 2 if radius > 0.7 else int(radius > 0.3), rng.uniform(20, 50))
    if chance(rng, 0.15):  # a companion that nearly touches, as the two anterior cerebral arteries do
        aside = direction(rng) * (2 * radius + rng.uniform(0.3, 1.5)) + 0.6 * wander(rng, len(path), 8, columns=3)
        tree.append(tube(rng, path + aside, radius * rng.uniform(0.6, 1), kind))
    return tree


def carotid_siphon(rng: Generator, point: np.ndarray) -> list[Vessel]:
    """A thick artery in a run of tight, nearly flat bends of alternating sense."""
    radius = rng.uniform(1.4, 2.9)
    turns = [np.zeros(80)]
    for sense in (1, -1, 1, -1):
        turn_per_step = STEP_MM / (radius * rng.uniform(1.3, 3))
        turns.append(np.full(int(rng.uniform(1.0, 3.0) / turn_per_step), sense * turn_per_step))
        turns.append(np.zeros(int(rng.uniform(2, 16) / STEP_MM)))
    angle = np.cumsum(np.concatenate([*turns, np.zeros(60)]))
    headings = np.column_stack([np.cos(angle), np.sin(angle), 0.4 * wander(rng, len(angle), 10)[:, 0]])
    path = Rotation.from_quat(rng.standard_normal(4)).apply(np.cumsum(STEP_MM * headings, axis=0))
    return with_branches(rng, tube(rng, through(path, point), radius, taper=0.8), 1, spacing_mm=45)


def sinus(rng: Generator, path: np.ndarray, radius: float) -> list[Vessel]:
    """Tubes side by side, which merge into a flat or three-cornered channel, and the veins that feed it."""
    channel = with_branches(rng, tube(rng, path, radius, Kind.VEIN), 1)
    for _ in range(rng.integers(1, 4)):
        aside = direction(rng) * radius * rng.uniform(0.5, 1.2)
        channel.append(tube(rng, path + aside, radius * rng.uniform(0.4, 0.9), Kind.VEIN))
    return channel


def aneurysm(rng: Generator, parent: Vessel, index: int, diameter_mm: float, stalk_share: float = 0.35) -> Vessel:
    """A sac on the side of the parent's sphere `index`: a dome, low, tall or on a stalk, and up to three lobes."""
    along = parent.points[min(index + 1, len(parent.points) - 1)] - parent.points[max(index - 1, 0)]
    outward = np.cross(along + 1e-6, direction(rng))
    outward /= np.linalg.norm(outward)
    radius = diameter_mm / 2
    base = parent.points[index] + outward * (0.7 * parent.radii[index] + radius * rng.uniform(0.1, 0.95))
    has_stalk = chance(rng, stalk_share)
    if has_stalk:
        base = parent.points[index] + outward * (
            parent.radii[index] + radius * rng.uniform(0.5, 1) + rng.uniform(0, 1.3)
        )
    stretch = (outward + 0.6 * direction(rng)) * radius * rng.uniform(0, 1.1) * chance(rng, 0.5)
    lobes = rng.uniform(0.3, 0.9, rng.integers(0, 4))
    tips = [base + stretch + (direction(rng) + 0.5 * outward) * radius * (1.2 - lobe) for lobe in lobes]
    radii = radius * np.concatenate([np.linspace(1, rng.uniform(0.75, 1.1), 4), lobes])
    stalk = np.linspace(parent.points[index], base, (4 + int(2 * radius)) * has_stalk)
    neck = min(radius * rng.uniform(0.45, 0.9), 1.3 * parent.radii[index])
    radii = np.concatenate([radii, np.full(len(stalk), neck)])
    return Vessel(
        np.array([*np.linspace(base, base + stretch, 4), *tips, *stalk]), radii, np.ones(len(radii)), Kind.SAC
    )


def _branches_at_neck(rng: Generator, parent: Vessel, index: int, sac: Vessel) -> list[Vessel]:
    """Most sacs sit in a fork, whose branches leave from the neck and wrap around the dome."""
    outward = sac.points[0] - parent.points[index]
    branches = []
    for _ in range(rng.integers(0, 3)):
        heading = np.cross(outward, direction(rng))
        heading = heading / np.linalg.norm(heading) + rng.uniform(-0.2, 0.9) * outward / np.linalg.norm(outward)
        radius = min(parent.radii[index] * rng.uniform(0.4, 0.9), 1.5)
        branches.append(tube(rng, parent.points[index] + winding_path(rng, heading, 30, radius), radius, taper=0.8))
    return branches


def recalibred(vessel: Vessel, index: int, factor: float, length_mm: float) -> Vessel:
    """Scale the calibre around one sphere: a stenosis below 1, a fusiform aneurysm above."""
    offsets = (np.arange(len(vessel.radii)) - index) * STEP_MM / (length_mm / 2)
    radii = vessel.radii * (1 + (factor - 1) * np.exp(-(offsets**2)))
    return replace(vessel, radii=np.maximum(radii, THINNEST_RADIUS_MM))


def occluded(vessel: Vessel, index: int, gap_mm: float) -> Vessel:
    return vessel.part(np.abs(np.arange(len(vessel.radii)) - index) * STEP_MM > gap_mm / 2 + vessel.radii[index])


def with_disease(rng: Generator, vessels: Sequence[Vessel], focus: np.ndarray, aneurysm_share: float) -> list[Vessel]:
    """Give the larger arteries stenoses, bulges and occlusions, and some scenes aneurysms, near `focus`."""
    result = []
    sacs = rng.integers(1, 4) if chance(rng, aneurysm_share) else 0
    for vessel in vessels:
        distances = np.linalg.norm(vessel.points - focus - rng.normal(0, 5, 3), axis=1)
        index = int(distances.argmin())
        radius = vessel.radii[index]
        if vessel.kind == Kind.ARTERY and radius > 0.6 and distances[index] < 16:
            for _ in range(rng.poisson(1.5) * (radius > 0.9)):  # blebs, which are easily taken for calcium
                place = int(np.clip(index + rng.normal(0, 14 / STEP_MM), 0, len(distances) - 1))
                result.append(aneurysm(rng, vessel, place, rng.uniform(1.6, 2.6), stalk_share=0.7))
            if sacs:
                diameter = log_uniform(rng, max(1.7, 0.8 * radius), 25 if sacs == 1 else 7)
                sac = aneurysm(rng, vessel, index, diameter)
                result += [sac, *_branches_at_neck(rng, vessel, index, sac)]
                sacs -= 1
            elif chance(rng, 0.22):
                vessel = recalibred(vessel, index, rng.uniform(0.2, 0.7), rng.uniform(2, 4) * (1 + radius))
            elif chance(rng, 0.06):
                vessel = recalibred(vessel, index, rng.uniform(1.3, 2.2), rng.uniform(4, 8) * radius)
            elif chance(rng, 0.12):
                vessel = occluded(vessel, index, log_uniform(rng, 1.5, 8))
        result.append(vessel)
    return result


def dimmed(rng: Generator, vessels: Sequence[Vessel], ranges: dict[Kind, tuple[float, float]]) -> list[Vessel]:
    """Scale each vessel's brightness by a factor from its kind's range."""
    return [replace(vessel, flow=vessel.flow * rng.uniform(*ranges.get(vessel.kind, (1, 1)))) for vessel in vessels]


def with_uneven_flow(rng: Generator, vessels: Sequence[Vessel], unevenness: float) -> list[Vessel]:
    """Dim the vessels, differently from one to the next and along each; the thin ones most."""
    result = []
    for vessel in vessels:
        level = np.clip(vessel.radii / 1.5, 0, 1) ** (unevenness * rng.uniform(0.2, 1))
        drift = np.exp(0.25 * unevenness * wander(rng, len(vessel.radii), log_uniform(rng, 2, 10))[:, 0])
        result.append(replace(vessel, flow=vessel.flow * level * drift))
    return result
