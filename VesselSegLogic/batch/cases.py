"""Finding the cases in a folder, and giving each a name of its own."""

import fnmatch
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..pairing import stem
from ..reading.dicom_frames import frames_in
from ..reading.image_file import IMAGE_ENDINGS
from .records import MASK, RECORD, SUMMARY, Record
from .report import REPORT

DATA_FILE_ENDINGS = (".raw", ".zraw", ".raw.gz")  # the second halves of .mhd and .nhdr files


def find_cases(
    folder: Path, output: Path, include: Sequence[str], known: Sequence[Record]
) -> tuple[list[Record], list[str]]:
    """Return a record for each case, the `known` one where there is one, and a line for each thing skipped."""
    by_source = {record.source: record for record in known}
    taken = {record.case.casefold() for record in known} | {SUMMARY, REPORT}
    cases, skipped = [], []
    for path, reason in candidates(folder, output):
        source = path.relative_to(folder).as_posix()
        patterns = itertools.product((source, path.name), include)
        if not reason and include and not any(itertools.starmap(fnmatch.fnmatch, patterns)):
            reason = "not included"
        if reason:
            skipped.append(f"{source} ({reason})")
            continue
        if source not in by_source:
            base = _case_name(folder.resolve().name if source == "." else source)
            names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
            name = next(name for name in names if name.casefold() not in taken)  # some file systems ignore case
            taken.add(name.casefold())
            by_source[source] = Record(name, source)
        cases.append(by_source[source])
    return cases, skipped


def candidates(folder: Path, output: Path | None = None) -> Iterator[tuple[Path, str]]:
    """Yield each image file and DICOM folder with "", and all else with the reason for skipping it."""
    seen = set()
    for root, subfolders, names in os.walk(folder, followlinks=True):
        here = Path(root)
        is_output = (
            (output and here.resolve() == output.resolve())
            or {RECORD, MASK} <= set(names)
            or {SUMMARY, REPORT} <= set(names)
        )
        if is_output or here.resolve() in seen:
            subfolders.clear()
            yield here, "results of a batch" if is_output else "a link to a folder that is already taken"
            continue
        seen.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        others = []
        for name in sorted(name for name in names if not name.startswith(".")):
            if name.lower().endswith(IMAGE_ENDINGS):
                yield here / name, "a segmentation" if name.lower().endswith(".seg.nrrd") else ""
            elif not name.lower().endswith(DATA_FILE_ENDINGS):
                others.append(here / name)
        if any(path.is_file() and frames_in(path) for path in others):
            yield here, ""
        else:
            yield from ((path, "not a scan") for path in others)


def _case_name(source: str) -> str:
    return stem(source).replace("/", "_")[-120:].lstrip(".") or "case"
