"""One branch on its way from skeleton voxels to a centreline. Lengths are in mm.

The centroid of the voxels that are nearest to a point centres it. Their volume per length is the cross-section, and the
radius is that of a circle with the same area.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..scan import Scan
from .graph import Graph, Path

# In the last half radius of a vessel, the mean squared distance from the axis over the squared radius
# is 0.5 at a flat cut and 0.27 in a dome.
DOME_BELOW = 0.38


def arc_lengths(points: np.ndarray) -> np.ndarray:
    steps = points[1:] - points[:-1]
    return np.concatenate([[0], np.sqrt(np.einsum("ij,ij->i", steps, steps)).cumsum()])


class Curve:
    """`points` are always evenly spaced, `step` apart, until `measure` draws the free ends."""

    points: np.ndarray
    step: float

    def __init__(self, graph: Graph, path: Path, mask: Scan) -> None:
        self.nodes = path.start, path.end
        self.is_ring = path.start == path.end and graph.degree(path.start) == 2
        self.is_free = [graph.degree(node) == 1 for node in self.nodes]
        self.voxel, self.finest, self.voxel_mm3 = float(mask.spacing.max()), float(mask.spacing.min()), mask.voxel_mm3
        rows = np.vstack([graph.nodes[path.start], path.rows, graph.nodes[path.end]])
        along = arc_lengths(rows[:, :3])
        self.depth = float(np.median(rows[:, 3]))
        self.sigma = max(self.voxel, self.depth / 2)
        cuts = [
            self._stray_length(distance, rows[:, 3]) if is_free else 0
            for distance, is_free in zip((along, along[-1] - along), self.is_free, strict=True)
        ]
        # How far from each end the radius is that of a junction or a cap.
        self.zones = [
            0 if self.is_ring else self.voxel + (0.5 * self.depth if is_free else 1.3 * graph.nodes[node, 3])
            for node, is_free in zip(self.nodes, self.is_free, strict=True)
        ]
        self._lay_along(rows[:, :3], cuts[0], along[-1] - cuts[1])
        self._smooth()
        self.radii, self.is_clear = np.empty(0), np.empty(0, bool)

    def centre(self, lumen: np.ndarray, nearest: np.ndarray) -> None:
        """Move each point sideways to the centroid of its cross-section. Junctions stay where they are."""
        offsets, _ = self._across_and_along(lumen, nearest)
        weight = self._clear()[nearest] * 1.0
        sums = np.column_stack([np.bincount(nearest, column * weight, len(self.points)) for column in (*offsets.T, 1)])
        sums = self._blurred(sums, self.sigma)
        along, hold = self._along(), np.ones(len(self.points))
        for distance, zone, is_free in zip((along, along[::-1]), self.zones, self.is_free, strict=True):
            hold *= 1 if is_free or self.is_ring else np.minimum(distance / zone, 1)
        self.points = self.points + hold[:, None] * sums[:, :3] / np.maximum(sums[:, 3:], 0.05)
        self._smooth()

    def measure(self, lumen: np.ndarray, nearest: np.ndarray) -> None:
        count, along = len(self.points), self._along()
        places = nearest + self._across_and_along(lumen, nearest)[1] / self.step
        places = places % (count - 1) if self.is_ring else places[(places >= 0) & (places < count - 1)]
        # Each voxel is shared between the two points around it: counting whole voxels would ripple.
        below, share = places.astype(int), places % 1
        volumes = (np.bincount(below, 1 - share, count + 1) + np.bincount(below + 1, share, count + 1))[:count]
        lengths = np.r_[0.5, np.ones(count - 2), 0.5] * self.step
        # A radius of under a voxel gives few voxels per step, and so needs a longer stretch.
        sigma, clear = self.voxel * float(np.clip(2.5 * self.voxel / self.depth, 0.8, 1.5)), self._clear()
        volume, length = self._blurred(np.column_stack([volumes * self.voxel_mm3, lengths]) * clear[:, None], sigma).T
        self.radii = np.interp(along, along[clear], np.sqrt(volume[clear] / length[clear] / np.pi))
        self.is_clear = clear
        for end in (-1, 0):
            if self.is_free[end]:
                self._extend(end, lumen[nearest == (count - 1 if end else 0)])

    def _stray_length(self, from_tip: np.ndarray, depths: np.ndarray) -> float:
        """Thinning strays towards the rim at a free end. That part is cut off, and drawn afresh by `_extend`."""
        width = depths[from_tip <= 3 * max(self.depth, self.voxel)].max()
        return float(min(from_tip[depths >= 0.8 * width].min() + 0.5 * width, from_tip.max() / 3))

    def _extend(self, end: int, cap: np.ndarray) -> None:
        """Run a free end on to the face of a cut vessel, or to the centre of a round tip."""
        radius, tip = self.radii[end], self.points[end]
        back = min(int(1.5 * max(radius, self.voxel) / self.step) + 1, len(self.points) - 1)
        heading = tip - self.points[-1 - back if end else back]
        heading /= np.linalg.norm(heading) + 1e-9
        beyond = (cap - tip) @ heading
        if not len(beyond):
            return
        reach = beyond.max()
        last = cap[beyond >= reach - max(radius / 2, 0.6 * self.voxel)]
        spread = last.var(axis=0).sum() - (last @ heading).var()
        reach += 0.25 * self.voxel - (radius if spread < DOME_BELOW * radius**2 else 0)
        if reach > 0:
            at = len(self.points) if end else 0
            self.points = np.insert(self.points, at, tip + reach * heading, axis=0)
            self.radii, self.is_clear = np.insert(self.radii, at, radius), np.insert(self.is_clear, at, False)

    def _along(self) -> np.ndarray:
        return np.arange(len(self.points)) * self.step

    def _clear(self) -> np.ndarray:
        along = self._along()
        room = np.minimum(along - self.zones[0], along[::-1] - self.zones[1])
        return room >= min(0, room[1:-1].max())  # a short branch has at least its middle

    def _across_and_along(self, lumen: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tangents = np.gradient(self.points, axis=0)
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9
        offsets, axes = lumen - self.points[nearest], tangents[nearest]
        along = np.einsum("ij,ij->i", offsets, axes)
        return offsets - axes * along[:, None], along

    def _lay_along(self, points: np.ndarray, start: float = 0, stop: float | None = None) -> None:
        along = arc_lengths(points)
        length = (along[-1] if stop is None else stop) - start
        count = max(3, round(length / (0.6 * self.finest)) + 1)
        self.step = max(length / (count - 1), 0.01 * self.finest)
        places = start + np.arange(count) * self.step
        self.points = np.column_stack([np.interp(places, along, column) for column in points.T])

    def _blurred(self, columns: np.ndarray, sigma: float) -> np.ndarray:
        return gaussian_filter1d(columns, sigma / self.step, axis=0, mode="wrap" if self.is_ring else "constant")

    def _smooth(self) -> None:
        """Smooth with the ends held: what is blurred is the departure from the chord, continued point-symmetrically."""
        if self.is_ring:
            smooth = self._blurred(self.points[:-1], self.sigma)
            self._lay_along(np.vstack([smooth, smooth[:1]]))
            return
        chord = np.linspace(self.points[0], self.points[-1], len(self.points))
        departure = self.points - chord
        both_ways = np.vstack([departure[:-1], -departure[:0:-1]])
        self._lay_along(chord + gaussian_filter1d(both_ways, self.sigma / self.step, axis=0, mode="wrap")[: len(chord)])
