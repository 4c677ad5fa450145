"""Parallel slices at known positions, put on one regular grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import VesselSegError
from ..scan import Scan, check_grid

# Positions are rounded in headers. Within this share of a step or a pixel, a slice is where a regular grid wants it.
JITTER = 0.1
WIDEST_GAP_MM = 5.0  # interpolating across more would invent anatomy


@dataclass(frozen=True)
class SliceStack:
    """`positions` are each slice's first pixel, in order along the normal; `across` and `down` step one pixel."""

    positions: np.ndarray
    across: np.ndarray
    down: np.ndarray
    slice_shape: tuple[int, ...]

    @cached_property
    def _normal(self) -> np.ndarray:
        normal = np.cross(self.across, self.down)
        return normal / np.linalg.norm(normal)

    @cached_property
    def _heights(self) -> np.ndarray:
        return (self.positions - self.positions[0]) @ self._normal

    @cached_property
    def _levels(self) -> np.ndarray:
        """The heights of the grid's slices."""
        heights = self._heights
        even = np.linspace(0, heights[-1], len(heights))
        if np.abs(heights - even).max() <= JITTER * even[1]:
            return even
        steps = np.diff(heights)
        if steps.max() > max(WIDEST_GAP_MM, 2 * np.percentile(steps, 75)):
            raise VesselSegError(
                f"There is a gap of {steps.max():.1f} mm between slices that are {np.median(steps):.2f} mm apart; "
                "some files are missing, so export the series again."
            )
        fine = np.percentile(steps, 25, method="lower")
        return np.linspace(0, heights[-1], round(heights[-1] / steps[np.abs(steps / fine - 1) < JITTER].mean()) + 1)

    @cached_property
    def _shifts(self) -> np.ndarray:
        """How many (rows, columns) each slice lies beside the first."""
        axes = np.array([self.down, self.across])
        shifts = (self.positions - self.positions[0]) @ axes.T / (axes**2).sum(axis=1)
        if np.mean(np.abs(np.diff(shifts, n=2, axis=0)).max(axis=1) > 2) > 0.3:
            raise VesselSegError(
                "The slices jump from side to side, as when two scans share one series; put each in its own folder."
            )
        return shifts * (np.abs(shifts).max(axis=0) > JITTER)

    def grid(self) -> tuple[tuple[int, ...], np.ndarray]:
        """Return the regular grid's shape and affine, having checked them against the limits."""
        corner = np.floor(self._shifts.min(axis=0))
        rows, columns = self.slice_shape + np.ceil(self._shifts.max(axis=0)) - corner
        shape = (len(self._levels), int(rows), int(columns))
        origin = self.positions[0] + corner[0] * self.down + corner[1] * self.across
        affine = np.eye(4)
        affine[:3] = np.column_stack([self.across, self.down, self._normal * self._levels[1], origin])
        check_grid(shape, np.linalg.norm(affine[:3, 2::-1], axis=0))
        return shape, affine

    def assemble(self, slices: list[np.ndarray]) -> Scan:
        """Return the scan on the regular grid. The list is emptied on the way, to halve the peak of memory."""
        shape, affine = self.grid()
        values = np.empty(shape, np.result_type(*{pixels.dtype for pixels in slices}))
        empty = min(np.fmin.reduce(pixels, axis=None) for pixels in slices)
        shifts = self._shifts - np.floor(self._shifts.min(axis=0))
        places = np.interp(self._levels, self._heights, np.arange(len(slices)))
        places = np.where(np.abs(places - np.rint(places)) <= JITTER, np.rint(places), places)

        def placed(index: int) -> np.ndarray:
            return _shifted(slices[index], shifts[index], shape[1:], empty)

        for level, place in reversed(list(enumerate(places))):
            below, share = int(place), np.float32(place % 1)
            pixels = placed(below) * (1 - share) + placed(below + 1) * share if share else placed(below)
            if values.dtype.kind != "f" and pixels.dtype.kind == "f":
                pixels = np.clip(np.rint(pixels), np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
            values[level] = pixels
            del slices[below + 2 :]
        return Scan(values, affine, warnings=self._warnings(uneven=not np.array_equal(places, np.arange(len(shifts)))))

    def _warnings(self, uneven: bool) -> tuple[str, ...]:
        warnings = []
        if uneven:
            steps = np.diff(self._heights)
            warnings.append(
                f"The slices are {steps.min():.2f} to {steps.max():.2f} mm apart, because some are missing or the "
                f"step changes; they were interpolated to a regular grid of {self._levels[1]:.2f} mm."
            )
        if self._shifts.any():
            sideways = np.linalg.norm(self._shifts @ [self.down, self.across], axis=1).max()
            tilt = np.degrees(np.arctan2(sideways, self._heights[-1]))
            warnings.append(
                f"The slices are sheared by {tilt:.1f} degrees, as by a tilted gantry; they were put on a square grid."
            )
        return tuple(warnings)


def _shifted(pixels: np.ndarray, shift: np.ndarray, shape: tuple[int, ...], empty: float) -> np.ndarray:
    """Place a slice in a larger one. Cubic, because linear interpolation would dim thin vessels on some slices."""
    for axis, (offset, size) in enumerate(zip(shift, shape, strict=True)):
        lines = pixels.swapaxes(0, axis)
        count = len(lines)
        if count == size:
            continue
        whole = round(offset)
        distances = np.abs(np.arange(-2, 3) + offset - whole)
        taps = np.where(distances < 1, 1 + distances**2 * (1.5 * distances - 2.5), 0.0)
        taps += np.where((distances >= 1) & (distances < 2), -0.5 * (distances - 1) * (distances - 2) ** 2, 0.0)
        padded = np.pad(lines.astype(np.float32), ((2, 2), (0, 0)), mode="edge")
        result = np.full((size, lines.shape[1]), empty, np.float32)
        result[whole : whole + count] = sum(float(tap) * padded[at : at + count] for at, tap in enumerate(taps) if tap)
        pixels = np.maximum(result, empty).swapaxes(0, axis)
    return pixels
