"""Running a batch, here or on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from .. import __version__
from ..cleanup import DEFAULT_SENSITIVITY, check_sensitivity
from ..errors import VesselSegError
from ..files import file_hash, remove_drafts
from ..memory import memory_reused
from ..modality import MODALITIES
from ..weights import bundled_path
from ..writing import check_folder
from .cases import find_cases
from .job import Job
from .records import BatchResult, Record, load_records, write_summary
from .report import write_report

CONNECT_SECONDS = 10


def run_batch(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    include: str | Sequence[str] = (),
    modality: str = "auto",
    weights: str | os.PathLike[str] | None = None,
    sensitivity: float = DEFAULT_SENSITIVITY,
    device: str = "auto",
    threads: int | None = None,
    measure: bool = False,
    scheduler: str | None = None,
    progress: Callable[[str, float], None] = lambda _stage, _share: None,
    on_record: Callable[[Record], None] = lambda _: None,
) -> BatchResult:
    """Segment each image file and DICOM folder under `folder` whose result in `output` is missing or stale.

    Args:
        include: glob patterns; if any are given, a case's name or relative path must match one.
        measure: also write each case's centrelines, tables and surface.
        scheduler: the address of a Dask cluster whose workers see the same paths.
        progress: called with a stage and the share of the batch that is done.
        on_record: called for each case when it is found, and again when it ends.

    The other options are those of `segment`. A case that fails is recorded, and the rest go on.
    """
    folder, output = Path(folder).absolute(), Path(output).absolute()
    models = [Path(weights).absolute()] if weights else [bundled_path(name) for name in MODALITIES]
    check_sensitivity(sensitivity)
    if not folder.is_dir():
        raise VesselSegError(f"There is no folder {folder}; check the path.")
    if folder.resolve() == output.resolve():
        raise VesselSegError("The output folder is the input folder; choose another, for example one inside it.")
    if not models[0].is_file():
        raise VesselSegError(f"There is no model file at {models[0]}; check the path.")
    cases, skipped = find_cases(
        folder, output, [include] if isinstance(include, str) else include, load_records(output)
    )
    if not cases:
        problem = "matches the pattern" if include else "is a NIfTI, NRRD or MetaImage file or a DICOM folder"
        raise VesselSegError(f"Nothing in {folder} {problem}; check the path.")
    check_folder(output)

    method = repr((__version__, modality, float(sensitivity), [file_hash(path) for path in models]))
    options = {
        "modality": modality,
        "weights": models[0] if weights else None,
        "sensitivity": sensitivity,
        "device": device,
        "threads": threads,
    }
    records, jobs = {}, []
    for case in cases:
        job = Job(case, folder / case.source, output, options, method, measure)
        if not (settled := job.finished()):
            jobs.append(job)
        records[case.case] = settled or Record(case.case, case.source)
        on_record(records[case.case])

    try:
        next_summary = 0.0
        for record in _on_cluster(jobs, scheduler, progress) if scheduler and jobs else _here(jobs, progress):
            records[record.case] = record
            on_record(record)
            if (started := time.monotonic()) > next_summary:  # a long table is rewritten less often
                write_summary(output)
                next_summary = started + 50 * (time.monotonic() - started)
    finally:
        remove_drafts(output)
        write_summary(output)
    write_report(output)
    progress("Done", 1.0)
    return BatchResult(list(records.values()), len(cases) - len(jobs), skipped)


def _here(jobs: list[Job], progress: Callable[[str, float], None]) -> Iterator[Record]:
    """While the network runs on one case, a second thread writes the one before and reads the one after."""

    def finish(job: Job, outcome: Future[Record]) -> Record:
        error = outcome.exception()
        return job.failed(error) if isinstance(error, Exception) else outcome.result()

    with memory_reused(), ThreadPoolExecutor(1) as files:
        readings = (files.submit(job.read) for job in jobs)
        reading, writing = next(readings, None), None
        for number, job in enumerate(jobs):
            assert reading
            current, reading = reading, next(readings, None)

            def report(_stage: str, share: float, number: int = number) -> None:
                progress(f"Case {number + 1} of {len(jobs)}", (number + 0.99 * share) / len(jobs))

            try:
                outcome = files.submit(job.write, *job.segment(current.result(), report))
            except Exception as error:  # whatever one case does, the rest must finish
                outcome = files.submit(job.failed, error)
            if writing:
                yield finish(*writing)
            writing = job, outcome
        if writing:
            yield finish(*writing)


def _on_cluster(jobs: list[Job], address: str, progress: Callable[[str, float], None]) -> Iterator[Record]:
    try:
        import distributed
    except ImportError as error:
        raise VesselSegError("A scheduler needs Dask; install VesselSeg with its extra, as in '.[dask]'.") from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VesselSegError(f"No Dask scheduler answers at {address}; start it, or check the address.") from error
    with client:
        futures = {client.submit(Job.run, job, pure=False): job for job in jobs}
        for number, future in enumerate(distributed.as_completed(futures, loop=client.loop)):
            progress(f"Case {number + 1} of {len(jobs)}", number / len(jobs))
            try:
                yield future.result()
            except Exception as error:  # the case killed several workers, or they cannot see the folders
                yield futures[future].failed(error)
