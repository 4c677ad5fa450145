"""One case of a batch, in three steps that can overlap with those of its neighbours: read, segment, write."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import VesselSegError
from ..files import file_hash, replacing
from ..reading import read_scan
from ..scan import Scan
from .figures import describe_case
from .records import EDITED_MASK, MASK, RECORD, REVIEW, Record, current_figures, load_record

if TYPE_CHECKING:
    from ..pipeline import Segmentation

Outcome = tuple[Scan, "Segmentation | None", float]  # without a result if only the figures are due
OLDER_EDIT_WARNING = "The edited mask is from before this run, and the figures are its own; check that it still fits."
KEPT_WARNING = "The scan or the settings have changed, but the mask was edited, so it was kept; delete it to redo it."


@dataclass(frozen=True)
class Job:
    """`options` go to `segment`. `method` stands for all that decides the result apart from the scan."""

    record: Record
    source: Path
    output: Path
    options: dict[str, Any]
    method: str
    measure: bool

    @property
    def _mask_path(self) -> Path:
        return self.output / self.record.case / MASK

    def _stored_record(self) -> Record:
        """Read afresh: a cluster runs a job again when the worker that did it dies."""
        path = self._mask_path.with_name(RECORD)
        return load_record(path) if path.exists() else self.record

    def _fingerprint(self) -> str:
        files = sorted(self.source.iterdir()) if self.source.is_dir() else [self.source]
        if self.source.suffix.lower() in (".mhd", ".nhdr"):
            files = sorted(path for path in self.source.parent.iterdir() if path.name.startswith(self.source.stem))
        states = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]
        return hashlib.sha256(repr((self.method, states)).encode()).hexdigest()

    def finished(self) -> Record | None:
        """Return the record if there is nothing to do."""
        wanted = "length_mm" if self.measure else "volume_ml"
        record = self._settled()
        return record if record and wanted in current_figures(self._mask_path.parent) else None

    def _settled(self) -> Record | None:
        """Return the record if the mask must stay: it is up to date, or it is the user's."""
        record, present = self._stored_record(), file_hash(self._mask_path)
        is_current = record.status == "done" and record.fingerprint == self._fingerprint()
        if present and present not in record.mask_hashes:
            if not is_current:
                warnings = list(dict.fromkeys([*record.warnings, KEPT_WARNING]))
                record = replace(
                    record, status="done", error="", warnings=warnings, mask_hashes=record.mask_hashes or [""]
                )
                record.save(self.output)
            return record
        return record if is_current and present and present == record.mask_hashes[0] else None

    def read(self) -> Scan:
        return read_scan(self.source, subfolders=False)

    def segment(self, scan: Scan, progress: Callable[[str, float], None] | None = None) -> Outcome:
        if self._settled():
            return scan, None, 0.0
        from ..pipeline import segment  # a rerun with nothing to do need not wait for torch

        started = time.perf_counter()
        return scan, segment(scan, progress=progress, **self.options), time.perf_counter() - started

    def write(self, scan: Scan, result: "Segmentation | None", seconds: float) -> Record:
        # Asked again, because the mask may have been edited, or made by another worker, in the meantime.
        record = self._store(result, seconds) if result and not self._settled() else self._stored_record()
        describe_case(self._mask_path.parent, scan, self.measure)
        return record

    def _store(self, result: "Segmentation", seconds: float) -> Record:
        self._mask_path.parent.mkdir(exist_ok=True)
        with replacing(self._mask_path) as draft:
            result.save(draft)
            new, old = file_hash(draft), file_hash(self._mask_path)
            has_older_edit = new != old and self._mask_path.with_name(EDITED_MASK).exists()
            # The record goes first and names both masks, so that a kill cannot make either look like the user's.
            record = Record(
                self.record.case,
                self.record.source,
                "done",
                result.modality.name,
                result.provenance.columns(Scan(result.mask, result.affine)),
                round(seconds, 1),
                [*result.warnings, *([OLDER_EDIT_WARNING] if has_older_edit else [])],
                fingerprint=self._fingerprint(),
                mask_hashes=[new, old],
            )
            record.save(self.output)
            if old and new != old:
                self._mask_path.with_name(REVIEW).unlink(missing_ok=True)
        return record

    def failed(self, error: Exception) -> Record:
        reason = (
            str(error) if isinstance(error, VesselSegError | OSError) else f"Unexpected {error!r}; please report it."
        )
        record = Record(
            self.record.case, self.record.source, "failed", error=reason, mask_hashes=self._stored_record().mask_hashes
        )
        record.save(self.output)
        return record

    def run(self) -> Record:
        try:
            return self.write(*self.segment(self.read()))
        except Exception as error:  # whatever one case does, the rest must finish
            return self.failed(error)
