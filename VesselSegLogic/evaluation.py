"""Scoring masks against labels: one pair or two folders, and one method against another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .batch.records import MASK, RECORD, current_mask
from .errors import VesselSegError, all_faults
from .metrics import Curve, all_metrics, precision_recall
from .pairing import by_case, partners, stem
from .reading.image_file import IMAGE_ENDINGS
from .reading.label_file import LabelFile, on_grid_of
from .scan import Scan

CONFIDENCE = 0.95
CURVE_POINTS = 256
Row = dict[str, object]


@dataclass(frozen=True)
class Score:
    case: str
    figures: dict[str, float]
    curve: Curve


def score_pair(mask_path: Path, label_path: Path, labels: Sequence[str], case: str) -> Score:
    """A mask of fractions is a probability: it gives the curve, and counts from one half for the rest."""
    found, true = LabelFile.read(mask_path), LabelFile.read(label_path)
    chosen = true.named(labels) if labels else true.labels
    if labels and true.labels and not chosen:
        names = ", ".join(label.name for label in true.labels)
        raise VesselSegError(f"{label_path} has none of the labels {', '.join(labels)}; it has {names}.")
    mask, label = found.merged(found.labels), true.merged(chosen)
    values = found.layers[0].values
    probability = values if values.dtype.kind == "f" and values.max() <= 1 else None
    if probability is None and _is_smaller(mask, label):  # Slicer can crop a segmentation to what is in it
        mask = replace(label, values=on_grid_of(mask, label, mask_path))
    truth = on_grid_of(label, mask, label_path)
    curve = precision_recall(mask.values if probability is None else probability, truth)
    kept = np.unique(np.linspace(0, len(curve[0]) - 1, CURVE_POINTS).astype(int))
    figures = all_metrics(mask.values, truth, mask.spacing, curve)
    return Score(case, figures, (curve[0][kept], curve[1][kept], curve[2][kept]))


def _is_smaller(first: Scan, second: Scan) -> bool:
    return first.values.size * first.voxel_mm3 < 0.999 * second.values.size * second.voxel_mm3


def pair_up(masks: Path, labels: Path) -> list[tuple[str, Path, Path]]:
    """Return each case's name, mask and label. Every label needs a mask, lest a failed case go uncounted."""
    for path in (masks, labels):
        if not path.exists():
            raise VesselSegError(f"There is no file or folder {path}; check the path.")
    if masks.is_dir() != labels.is_dir():
        raise VesselSegError("One is a file and the other a folder; give two files or two folders.")
    if not masks.is_dir():
        return [(stem(labels.name), masks, labels)]
    mask_files = by_case(masks, _files_in(masks, edited=False))
    pairs, faults = [], []
    for key, paths in by_case(labels, _files_in(labels, edited=True)).items():
        found = partners(key, mask_files)
        if len(paths) > 1 or len(found) > 1:
            faults.append(f"{' and '.join(map(str, paths if len(paths) > 1 else found))} name one case; keep one.")
        elif not found:
            faults.append(f"{paths[0]} has no mask of the same name in {masks}.")
        else:
            pairs.append((stem(paths[0].relative_to(labels).as_posix()), found[0], paths[0]))
    if faults or not pairs:
        raise all_faults(faults or [f"{labels} holds no NIfTI, NRRD or MetaImage file."])
    return pairs


def _files_in(folder: Path, edited: bool) -> list[Path]:
    """Of a batch's results, the network's masks are a method's, and the edited ones are labels."""
    if cases := sorted(path.parent for path in folder.glob(f"*/{RECORD}")):
        return [path for case in cases if (path := current_mask(case) if edited else case / MASK).exists()]
    paths = sorted(path for path in folder.rglob("*") if path.name.lower().endswith(IMAGE_ENDINGS))
    return [path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


def interval(values: Sequence[float] | np.ndarray) -> tuple[float, float, float]:
    """Return the mean and its confidence interval by Student's t, which needs two finite values."""
    from scipy.special import stdtrit

    if len(values) < 2 or not np.isfinite(values).all():
        return sum(map(float, values)) / len(values), math.nan, math.nan
    mean = float(np.mean(values))
    half = stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * np.std(values, ddof=1) / math.sqrt(len(values))
    return mean, float(mean - half), float(mean + half)


def summarise(cases: Sequence[dict[str, float]], others: Sequence[dict[str, float]] = ()) -> list[Row]:
    """Return a row for each metric. With another method's scores of the same cases, add a paired t-test."""
    rows = []
    for metric in cases[0]:
        ours = [figures[metric] for figures in cases]
        row: Row = {"metric": metric, **dict(zip(("mean", "low", "high"), interval(ours), strict=True))}
        if others:
            theirs = [figures[metric] for figures in others]
            differences = [0.0 if one == other else one - other for one, other in zip(ours, theirs, strict=True)]
            names = ("difference", "difference_low", "difference_high")
            row |= {"other_mean": interval(theirs)[0], **dict(zip(names, interval(differences), strict=True))}
            row["p"] = _p_value(differences)
        rows.append(row)
    return rows


def _p_value(differences: list[float]) -> float:
    from scipy.special import stdtr

    if len(differences) < 2 or not np.isfinite(differences).all():
        return math.nan
    error = np.std(differences, ddof=1) / math.sqrt(len(differences))
    if not error:
        return float(not differences[0])
    return float(2 * stdtr(len(differences) - 1, -abs(np.mean(differences)) / error))
