"""Finding the scans in a folder, and the label of each."""

import csv
import itertools
import json
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from VesselSegLogic.batch.cases import candidates
from VesselSegLogic.batch.records import RECORD, current_mask, load_records, verdict_of
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.pairing import FIRST_CHANNEL, LABEL_WORDS, SCAN_WORDS, by_case, case_key, partners, stem, words

PATIENTS = "patients.csv"
HEADER = re.compile(r"(?i)(?=.*\bcase\b)(?=.*\bpatient\b).*[,;\t]")
VISIT = re.compile(r"[-_ /](ses[-_]\w+|(session|visit|run|tp)[-_]?\d+|baseline|follow[-_]?up\d*|(pre|post)(op)?)\b.*")
COPY_NUMBER = re.compile(r"\d{1,2}")  # Slicer names a second segmentation of a volume "... vessels_1"


@dataclass(frozen=True)
class Pair:
    case: str
    patient: str
    scan: Path
    label: Path


def find_pairs(folder: Path, scans: Path | None = None) -> tuple[list[Pair], list[str]]:
    """Return the pairs, and a line for each fault. `scans` is a batch's input folder, if it is not nearby."""
    if not folder.is_dir():
        raise VesselSegError(f"There is no folder {folder}; check the path.")
    pairs, faults = _accepted_cases(folder, scans) if any(folder.glob(f"*/{RECORD}")) else _pairs_by_name(folder)
    if not pairs and not faults:
        faults.append(f"{folder} holds no scans with labels; see docs/training.md for the layouts.")
    if (folder / PATIENTS).exists():
        listed = _listed_patients(folder / PATIENTS)
        patients = [partners(case_key(Path(pair.case)), listed) for pair in pairs]
        faults += [
            f"{PATIENTS} has no patient for {pair.case}." for pair, at in zip(pairs, patients, strict=True) if not at
        ]
        pairs = [replace(pair, patient=at[0]) for pair, at in zip(pairs, patients, strict=True) if at]
    return pairs, faults


def label_names(folder: Path) -> dict[int, str]:
    """Return the names that an nnU-Net data set gives its label values, in either version's form."""
    path = folder / "dataset.json"
    try:
        labels = json.loads(path.read_bytes()).get("labels", {}) if path.exists() else {}
        entries = (item if isinstance(item[1], str) and item[0].isdigit() else item[::-1] for item in labels.items())
        return {int(value): name for value, name in entries if not isinstance(value, list)}  # a list is a region
    except (ValueError, TypeError, AttributeError) as error:
        raise VesselSegError(f"{path} is damaged ({error}); correct it, or delete it.") from error


def patient_of(case: str) -> str:
    """Cases share a patient if they share BIDS's `sub-` name, or differ only from a word for the visit onwards."""
    name = case.casefold()
    subject = re.search(r"(?<![a-z])sub-[a-z0-9]+", name)
    return subject[0] if subject else "-".join(case_key(Path(VISIT.sub("", name.replace("_", "-")))))


def _accepted_cases(folder: Path, scans: Path | None) -> tuple[list[Pair], list[str]]:
    records = load_records(folder)
    accepted = [record for record in records if verdict_of(folder / record.case) == "accepted"]
    if not accepted:
        return [], [f"No case of the batch {folder} is accepted; review some in the panel first."]
    # A batch does not record its input folder, whose path can name a patient.
    nearby = {place.resolve() for above in folder.resolve().parents[:2] for place in (above, *above.glob("*/"))}
    readable = [place for place in nearby - {folder.resolve()} if os.access(place, os.X_OK)]
    places = [scans] if scans else [at for at in readable if all((at / record.source).exists() for record in accepted)]
    if len(places) != 1:
        return [], [f"It is not clear where the scans of the batch {folder} are; give their folder with --scans."]
    return [
        Pair(record.case, patient_of(record.case), places[0] / record.source, current_mask(folder / record.case))
        for record in accepted
    ], []


def _pairs_by_name(folder: Path) -> tuple[list[Pair], list[str]]:
    roots = [folder / "imagesTr", folder / "labelsTr"] if (folder / "imagesTr").is_dir() else [folder]
    found = [
        path
        for root in roots
        for path, reason in candidates(root)
        if reason in ("", "a segmentation") and "probability" not in words(Path(path.name))
    ]
    labels = [path for path in found if _is_label(path.relative_to(folder))]
    scans = sorted(set(found) - set(labels))
    scans_in, labels_in = defaultdict(list), Counter(label.parent for label in labels)
    for scan in scans:  # a label may also lie among its DICOM files
        scans_in[scan.parent].append(scan)
        scans_in[scan].append(scan)
    scans_by_case = by_case(folder, scans)
    labels_of: dict[Path, list[Path]] = {scan: [] for scan in scans}
    faults = []
    for label in labels:
        key = case_key(label.relative_to(folder))
        is_alone = len(scans_in[label.parent]) == labels_in[label.parent] == 1
        matches = partners(key, scans_by_case) or (scans_in[label.parent] if is_alone else [])
        if not matches and label.name.lower().endswith(".seg.nrrd") and key and COPY_NUMBER.fullmatch(key[-1]):
            matches = scans_by_case.get(key[:-1], []) if key[:-1] else []
        if len(matches) == 1:
            labels_of[matches[0]].append(label)
        else:
            faults.append(f"{label} fits {' and '.join(map(str, matches)) or 'no scan'}; name it after its one scan.")

    pairs = []
    for scan, own in labels_of.items():
        case = stem(scan.relative_to(folder if len(roots) == 1 else roots[0]).as_posix())
        case = case.removesuffix(f"_{FIRST_CHANNEL}") if len(roots) > 1 else case
        if len(own) == 1:
            pairs.append(Pair(case, patient_of(case), scan, own[0]))
        elif own:
            faults.append(f"{scan} has the labels {' and '.join(map(str, own))}; keep one.")
        elif len(roots) > 1 and re.search(r"_000[1-9]$", case):
            faults.append(f"{scan} is a further channel; the networks take the angiogram alone, as _0000.")
        else:
            faults.append(f"{scan} has no label; add one with its name and -label or .seg.nrrd, or move it away.")
    return pairs, faults


def _is_label(relative: Path) -> bool:
    """A folder for scans or for labels decides before the file's own name does."""
    if relative.name.lower().endswith(".seg.nrrd"):
        return True
    for part in relative.parts[:-1]:
        if part.casefold() in SCAN_WORDS | LABEL_WORDS:
            return part.casefold() in LABEL_WORDS
    return bool(LABEL_WORDS.intersection(words(Path(relative.name))))


def _listed_patients(path: Path) -> dict[tuple[str, ...], list[str]]:
    try:
        lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(" ,;\t")]
        lines = list(itertools.dropwhile(lambda line: not HEADER.search(line), lines))  # a title above the table
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, csv.Sniffer().sniff(lines[0], ",;\t"))]
        case, patient = map([name.casefold() for name in rows[0]].index, ("case", "patient"))
        return {case_key(Path(row[case])): [row[patient].casefold()] for row in rows[1:] if row[patient]}
    except (ValueError, IndexError, csv.Error) as error:
        raise VesselSegError(f"{path} needs the columns case and patient in every row, saved as CSV UTF-8.") from error
