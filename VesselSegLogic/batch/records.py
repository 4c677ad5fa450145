"""What a batch folder holds: for each case a mask, a record of how it was made, its figures and its review."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import VesselSegError
from ..files import file_hash, write_json
from ..masks import METHOD_COLUMNS
from ..tables import write_table

FORMAT_VERSION = 1
RECORD = "case.json"
REVIEW = "review.json"
MASK = "vessels.nii.gz"
EDITED_MASK = "vessels-edited.nii.gz"
SUMMARY = "summary.csv"
FIGURES = "figures.json"
PICTURE = "vessels.png"
COLUMNS = (
    *("case", "source", "status", "modality", "volume_ml", "length_mm", "branches", "junctions", "pieces"),
    *(*METHOD_COLUMNS, "verdict", "seconds", "warnings", "error"),
)


@dataclass(frozen=True)
class Record:
    """One case.

    Attributes:
        case: the name of its folder.
        source: its file or DICOM folder, relative to the input folder.
        status: "done" or "failed", or "pending" before its first run.
        method: the grid, version, model and sensitivity, as `METHOD_COLUMNS`.
        fingerprint: of the input and of all that decides the result; another value means stale.
        mask_hashes: of the mask that was made, then of the one it replaced. Any other mask is the user's.
    """

    case: str
    source: str
    status: str = "pending"
    modality: str = ""
    method: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    fingerprint: str = ""
    mask_hashes: list[str] = field(default_factory=list)

    def save(self, output: Path) -> None:
        (output / self.case).mkdir(exist_ok=True)
        write_json(output / self.case / RECORD, {"format_version": FORMAT_VERSION, **asdict(self)})


@dataclass(frozen=True)
class BatchResult:
    """A record for every case, how many needed no work, and a line for each thing that was not a case."""

    records: list[Record]
    up_to_date: int
    skipped: list[str]

    @property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.status == "failed"]


def load_records(output: Path) -> list[Record]:
    return [load_record(path) for path in sorted(output.glob(f"*/{RECORD}"))]


def load_record(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format_version") > FORMAT_VERSION:
            raise VesselSegError(f"{path} was written by a newer VesselSeg; update VesselSeg to use it.")
        return replace(Record(**content), case=path.parent.name)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise VesselSegError(f"{path} is damaged; delete it, or choose another output folder.") from error


def record_verdict(output: Path, case: str, verdict: str) -> None:
    """Store "accepted" or "rejected". It holds until the case's mask is made anew."""
    if verdict not in ("accepted", "rejected"):
        raise VesselSegError(f"There is no verdict {verdict!r}; choose accepted or rejected.")
    write_json(output / case / REVIEW, {"format_version": FORMAT_VERSION, "verdict": verdict})


def verdict_of(folder: Path) -> str:
    return json.loads((folder / REVIEW).read_bytes())["verdict"] if (folder / REVIEW).exists() else ""


def current_mask(folder: Path) -> Path:
    return folder / EDITED_MASK if (folder / EDITED_MASK).exists() else folder / MASK


def save_figures(folder: Path, mask_hash: str, figures: dict[str, Any]) -> None:
    write_json(folder / FIGURES, {"format_version": FORMAT_VERSION, "mask_hash": mask_hash, **figures})


def current_figures(folder: Path) -> dict[str, Any]:
    """Return the case's figures if they are those of its mask as it is now."""
    figures = json.loads((folder / FIGURES).read_bytes()) if (folder / FIGURES).exists() else {}
    return figures if figures.get("mask_hash") == file_hash(current_mask(folder)) else {}


def summary_row(output: Path, record: Record) -> dict[str, str]:
    folder = output / record.case
    is_ours = not record.mask_hashes or file_hash(folder / MASK) in ("", *record.mask_hashes)
    edited = "no" if is_ours and not (folder / EDITED_MASK).exists() else "yes"
    figures = current_figures(folder) if record.status == "done" else {}
    row = (
        asdict(record)
        | record.method
        | figures
        | {
            "verdict": verdict_of(folder),
            "edited": edited if record.status == "done" else "",
            "warnings": " ".join(record.warnings),
        }
    )
    return {column: "" if row.get(column) is None else str(row[column]) for column in COLUMNS}


def write_summary(output: Path) -> None:
    write_table(output / SUMMARY, COLUMNS, (summary_row(output, record) for record in load_records(output)))
