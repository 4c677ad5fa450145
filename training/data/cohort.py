"""Checking every pair, and storing it on the working grid, from where patches are read without loading a whole scan."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from VesselSegLogic.commands import libraries_silenced
from VesselSegLogic.errors import VesselSegError, all_faults
from VesselSegLogic.files import write_json
from VesselSegLogic.modality import MODALITIES, decide_modality
from VesselSegLogic.model import ModelSettings
from VesselSegLogic.reading import read_scan
from VesselSegLogic.reading.label_file import LabelFile, on_grid_of
from VesselSegLogic.scan import Scan
from VesselSegLogic.working_grid import WorkingScan

from .pairs import Pair, find_pairs, label_names
from .patches import IGNORED, LABEL_SCALE, StoredCase

IGNORE_NAME = "ignore"  # nnU-Net's name for voxels that nobody labelled
MOST_VESSEL_SHARE = 0.5  # of the tissue; even a crop around a giant aneurysm has less
PLACES = 4000


@dataclass(frozen=True)
class Cohort:
    """Labelled scans. `chosen` are the names or values of the labels that are vessel; none means all."""

    pairs: list[Pair]
    stored: dict[str, StoredCase]
    names: Mapping[int, str]
    chosen: Sequence[str]

    @classmethod
    def prepare(
        cls,
        folder: Path,
        store: Path,
        settings: ModelSettings,
        *,
        labels: Sequence[str] = (),
        scans: Path | None = None,
        report: Callable[[str], None] = print,
    ) -> "Cohort":
        """Read all pairs, one at a time, and raise all their faults together."""
        pairs, faults = find_pairs(folder, scans)
        cohort = cls(pairs, {}, label_names(folder), labels)
        present: dict[str, bool] = {}
        for number, pair in enumerate(pairs, 1):
            report(f"Checking {number} of {len(pairs)}: {pair.case}")
            try:
                with libraries_silenced():
                    present |= cohort._store(pair, store, settings)
            except (VesselSegError, OSError) as error:
                faults.append(f"{pair.case}: {error}")
        if present and not any(present.values()):
            faults.append(f"No case has the labels {', '.join(labels)}; there are {', '.join(present)}.")
        if faults:
            raise all_faults(faults)
        report(f"Vessel is: {', '.join(name for name, is_vessel in present.items() if is_vessel)}")
        return cohort

    def read(self, pair: Pair) -> tuple[Scan, np.ndarray, np.ndarray, dict[str, bool]]:
        """Return the scan, its vessels, its voxels to ignore, and for each label's name whether it is vessel."""
        faults = []
        try:
            scan = read_scan(pair.scan, subfolders=False)
        except VesselSegError as error:
            faults.append(str(error))
        try:
            file = LabelFile.read(pair.label, self.names)
        except VesselSegError as error:
            faults.append(str(error))
        if faults:
            raise VesselSegError(" ".join(faults))
        ignored = file.named([IGNORE_NAME])
        chosen = [label for label in (file.named(self.chosen) if self.chosen else file.labels) if label not in ignored]
        vessels, unknown = (on_grid_of(file.merged(labels), scan, pair.label) for labels in (chosen, ignored))
        if not vessels.any():
            wanted = f"none of the labels {', '.join(self.chosen)}" if self.chosen else "no vessel"
            names = f" (it has {', '.join(label.name for label in file.labels)})" if file.labels else ""
            raise VesselSegError(f"{pair.label} holds {wanted}{names}; label it, or move the case away.")
        return scan, vessels, unknown, {label.name: label in chosen for label in file.labels}

    def _store(self, pair: Pair, store: Path, settings: ModelSettings) -> dict[str, bool]:
        files = [pair.label, *(sorted(pair.scan.iterdir()) if pair.scan.is_dir() else [pair.scan])]
        states = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.exists()]
        method = (states, self.chosen, self.names, settings.modality, settings.spacing_mm, settings.normalisation)
        folder = store / hashlib.sha256(repr(method).encode()).hexdigest()[:16]
        self.stored[pair.case] = StoredCase(folder)
        if not (done := folder / "labels.json").exists():
            scan, vessels, unknown, present = self.read(pair)
            arrays = _on_working_grid(_in_its_units(scan, settings.modality), vessels, unknown, settings)
            folder.mkdir(parents=True, exist_ok=True)
            for name, array in arrays.items():
                np.save(folder / f"{name}.npy", array)
            write_json(done, present)
        return json.loads(done.read_bytes())


def _in_its_units(scan: Scan, modality: str) -> Scan:
    found = decide_modality(scan, "cta" if modality == "cta" else "auto")
    if found.name != modality:
        raise VesselSegError(f"The scan is {found}, but the recipe is for {MODALITIES[modality]}; choose another.")
    return Scan(scan.values - np.float32(found.hu_offset), scan.affine) if found.hu_offset else scan


def _on_working_grid(scan: Scan, vessels: np.ndarray, unknown: np.ndarray, settings: ModelSettings) -> dict:
    working = WorkingScan(scan, settings)
    count = np.count_nonzero(vessels)
    if count > MOST_VESSEL_SHARE * np.count_nonzero(working.tissue):
        raise VesselSegError("The label covers most of the head; check that it is not inverted, or use --labels.")
    if np.count_nonzero(working.tissue[vessels > 0]) < 0.5 * count:
        raise VesselSegError("Most of the label lies in the air; check that it belongs to this scan.")
    grid = working.grid
    whole = tuple(slice(0, size) for size in grid.shape)
    label = grid.read(vessels, whole).mul_(LABEL_SCALE).round_().byte().numpy()
    label[grid.covers(unknown) > 0] = IGNORED
    rng = np.random.default_rng(0)
    places = [
        np.unravel_index(rng.choice(np.flatnonzero(where if where.any() else ~where), PLACES), grid.shape)
        for where in ((label > 0) & (label != IGNORED), grid.covers(working.tissue))
    ]
    return {"image": working.read(whole).half().numpy(), "label": label, "places": np.swapaxes(places, 1, 2)}
