"""From a heap of DICOM frames to the stacks of slices that could be segmented."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ..errors import VesselSegError
from ..scan import FEWEST_SLICES
from .dicom_frames import Frame
from .stack import SliceStack

SAME_PLACE_MM = 0.03


@dataclass(frozen=True)
class Series:
    """Parallel frames in order along their normal. `name` is the series number, with a suffix where that repeats."""

    name: str
    frames: list[Frame]
    left_out: int = 0

    def stack(self) -> SliceStack:
        across, down = np.asarray(self.frames[0].axes)
        return SliceStack(np.array([frame.position for frame in self.frames]), across, down, self.frames[0].shape)

    def __str__(self) -> str:
        first = self.frames[0]
        contrast = " with contrast" if first.with_contrast else ""
        rows, columns = first.shape
        return f"{self.name} ({first.modality}{contrast}, {len(self.frames)} slices of {columns} x {rows})"


def choose_series(frames: list[Frame], wanted: str | None) -> Series:
    usable = _usable_series(frames)
    if not usable:
        raise VesselSegError(
            f"None of the {len(frames)} DICOM images make an MR or CT volume: they are single slices, MIPs or "
            "localisers, or have no position. Give the folder with all the source images."
        )
    chosen = [series for series in usable if wanted in (None, series.name)]
    if len(chosen) != 1:
        problem = f"There are {len(usable)} series or time frames" if chosen else f"There is no usable series {wanted}"
        raise VesselSegError(f"{problem}; choose with --series among {', '.join(map(str, usable))}.")
    return chosen[0]


def _usable_series(frames: list[Frame]) -> list[Series]:
    frames = list({_identity(frame): frame for frame in frames}.values())  # a file copied twice counts once
    # Anonymisers may give every slice a series UID of its own, or every series the same one.
    uses = Counter(frame.series_uid for frame in frames)
    groups = defaultdict(list)
    for frame in frames:
        if frame.modality in ("MR", "CT", "OT"):
            groups[frame.series_number, frame.series_uid if uses[frame.series_uid] > 1 else ""].append(frame)

    found = []
    for (number, _), group in sorted(groups.items()):
        stacks = [stack for alike in _alike(group) for stack in _one_per_place(alike) if len(stack) >= FEWEST_SLICES]
        left_out = len(group) - sum(map(len, stacks))
        found += [Series(str(number), stack, left_out) for stack in stacks]
    named = []
    for name, namesakes in itertools.groupby(found, key=lambda series: series.name):
        same = list(namesakes)
        named += same if len(same) == 1 else [replace(one, name=f"{name}.{n}") for n, one in enumerate(same, 1)]
    return named


def _identity(frame: Frame) -> tuple[object, ...]:
    """Anonymisers may give all files one instance UID, so that alone does not make two frames the same."""
    return frame.instance_uid, frame.series_uid, frame.series_number, frame.echo, frame.time_order, str(frame.position)


def _alike(frames: list[Frame]) -> list[list[Frame]]:
    """Group the source images by size, echo, orientation and pixel size."""
    groups: list[list[Frame]] = []
    for frame in frames:
        if not frame.is_source or frame.position is None or frame.axes is None:
            continue
        for group in groups:
            first = group[0]
            if (first.shape, first.echo) == (frame.shape, frame.echo) and np.abs(first.axes - frame.axes).max() < 1e-3:
                group.append(frame)
                break
        else:
            groups.append([frame])
    return sorted(groups, key=lambda group: (group[0].echo, min(frame.time_order for frame in group)))


def _one_per_place(frames: list[Frame]) -> list[list[Frame]]:
    """Order frames along their normal. Where the whole stack repeats, each time frame is a stack of its own."""
    normal = np.cross(*np.asarray(frames[0].axes))
    heights = np.array([frame.position for frame in frames]) @ (normal / np.linalg.norm(normal))
    order = np.argsort(heights)
    places = [
        sorted((frames[index] for index in same), key=lambda frame: frame.time_order)
        for same in np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1)
    ]
    repeats = int(np.percentile([len(place) for place in places], 30))  # slabs that merely overlap do not count
    return [[place[time] for place in places if time < len(place)] for time in range(repeats)]
