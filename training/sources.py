"""The real data that simulation draws on, read from its folder or from one packed file.

The packed file needs only NumPy to read, and is small enough to send to a bare GPU machine.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import replacing
from VesselSegLogic.normalisation import bounding_box, brain_levels, is_sparse
from VesselSegLogic.pipeline import segment

from .partial_labels import label_by_rule, relabelled
from .simulation.brava import Tree, tree_from_swc
from .simulation.real_ct import CtHead
from .simulation.real_lumen import TRUNK, Angiogram
from .simulation.real_mr import MrHead

BYTES_PER_BRAIN = 20  # MR heads are stored this coarsely: a step is about half of their noise
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Sources:
    """What is missing here is simulated instead."""

    trees: list[Tree] = field(default_factory=list)
    tof_heads: list[MrHead] = field(default_factory=list)
    plain_mr_heads: list[MrHead] = field(default_factory=list)
    ct_heads: list[CtHead] = field(default_factory=list)
    angiograms: list[Angiogram] = field(default_factory=list)


def load_sources(path: Path) -> Sources:
    """Read a sources folder or a packed file."""
    if not path.exists():
        raise VesselSegError(f"There are no sources at {path}; give their folder or a packed file.")
    arrays = gather(path) if path.is_dir() else dict(np.load(path))

    def group(prefix: str) -> list[np.ndarray]:
        return [array for name, array in sorted(arrays.items()) if name.startswith(f"{prefix}/")]

    tof = zip(group("tof"), group("tof-labels"), strict=True)
    return Sources(
        [tree_from_swc(table) for table in group("trees")],
        [MrHead(values, BYTES_PER_BRAIN, labels) for values, labels in tof],
        [MrHead(values, BYTES_PER_BRAIN, np.zeros_like(values)) for values in group("mr")],
        [CtHead(hu) for hu in group("ct")],
        [Angiogram(*pair) for pair in zip(group("cta"), group("cta-spacing"), strict=True)],
    )


def gather(folder: Path) -> Arrays:
    """Read `trees/*.swc` and the scans in `tof/`, `mr/`, `ct/` and `cta/`. One with a label beside it is held out."""
    from VesselSegLogic.reading import read_scan  # needs SimpleITK, which a packed file does not

    arrays: Arrays = {f"trees/{path.stem}": np.loadtxt(path, dtype=np.float32) for path in folder.glob("trees/*.swc")}
    for kind in ("tof", "mr", "ct", "cta"):
        for path in folder.glob(f"{kind}/*.nii.gz"):
            name = path.name.removesuffix(".nii.gz")
            if name.endswith("-label") or path.with_name(f"{name}-label.nii.gz").exists():
                continue
            scan = read_scan(path)
            values = scan.values
            if kind == "ct":
                box = bounding_box(values[len(values) // 2 :] > 600)[1:]  # the skull, without the shoulders
                arrays[f"ct/{name}"] = values[:, *(slice(max(s.start - 25, 0), s.stop + 25) for s in box)]
                continue
            if kind == "cta":
                if is_sparse(values > values.min()):  # with tissue around them, vessels cannot be cut out by level
                    trunks = values / np.percentile(values[values > 0], 92)
                    arrays[f"cta/{name}"] = np.rint(np.clip(trunks * TRUNK, 0, 255)).astype(np.uint8)
                    arrays[f"cta-spacing/{name}"] = scan.spacing
                continue
            brains = values / np.float32(brain_levels(values).scale)
            box = bounding_box(brains > 0.9)
            arrays[f"{kind}/{name}"] = np.rint(np.clip(brains[box] * BYTES_PER_BRAIN, 0, 255)).astype(np.uint8)
            if kind == "tof":
                arrays[f"tof-labels/{name}"] = relabelled(
                    label_by_rule(brains), segment(scan, modality="tof").mask > 0
                )[box]
    if not arrays:
        raise VesselSegError(f"{folder} holds no sources; it needs the folders trees, tof, mr, ct or cta.")
    return arrays


def pack(arrays: Arrays, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
