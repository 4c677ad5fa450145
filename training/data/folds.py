"""Seeded folds by patient, kept in a file so that a resumed or repeated run holds out the same people."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import write_json

from .pairs import Pair

FORMAT_VERSION = 1
FOLDS = 5


def folds_of(pairs: Sequence[Pair], seed: int, path: Path) -> list[list[str]]:
    """Return the cases of each fold, from the file if there is one. Folds are empty if patients are too few."""
    if path.exists():
        try:
            folds = json.loads(path.read_bytes())["folds"]
            saved = sorted(case for fold in folds for case in fold)
        except (ValueError, TypeError, KeyError) as error:
            raise VesselSegError(f"{path} is damaged; delete it, or choose a new output folder.") from error
        if saved != sorted(pair.case for pair in pairs):
            raise VesselSegError(f"{path} is a split of other cases than these; choose a new output folder.")
        return folds
    patients = sorted({pair.patient for pair in pairs})
    order = np.random.default_rng(seed).permutation(len(patients))
    fold_of = {patients[index]: rank % FOLDS for rank, index in enumerate(order)}
    folds = [[pair.case for pair in pairs if fold_of[pair.patient] == fold] for fold in range(FOLDS)]
    write_json(path, {"format_version": FORMAT_VERSION, "seed": seed, "folds": folds})
    return folds
