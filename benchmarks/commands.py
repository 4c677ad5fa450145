"""Time the other commands on the mask of each scan: `python -m benchmarks.commands SCAN ...`."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .processes import timed

CASES = 5


def rows(scan: Path, folder: Path) -> Iterator[tuple[str, str]]:
    def seconds(*arguments: object) -> float:
        return timed("VesselSegLogic", *arguments).seconds

    mask, other, cohort = folder / "mask.nii.gz", folder / "other.nii.gz", folder / "cohort"
    cohort.mkdir()
    for number in range(CASES):
        (cohort / f"{number}-{scan.name}").symlink_to(scan.resolve())
    seconds("segment", scan, "--output", other, "--sensitivity", 20)
    single = seconds("segment", scan, "--output", mask)
    each = seconds("batch", cohort, "--output", folder / "batch") / CASES
    yield f"batch of {CASES}, for each case", f"{each:.1f} s, {each / single:.0%} of a single run"
    commands = {
        "batch again, with its report": ("batch", cohort, "--output", folder / "batch"),
        "measure": ("measure", mask, "--output", folder),
        "evaluate": ("evaluate", mask, other),
        "export to .stl": ("export", mask, "--output", folder / "mask.stl"),
        "export to .seg.nrrd": ("export", mask, "--output", folder / "mask.seg.nrrd"),
    }
    for name, arguments in commands.items():
        yield name, f"{seconds(*arguments):.1f} s"


def main(scans: list[Path]) -> None:
    print(f"| --help | {timed('VesselSegLogic', '--help', runs=5).seconds:.2f} s |")
    for scan in scans:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(scan, Path(folder)):
                print(f"| {scan.name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main([Path(path) for path in sys.argv[1:]])
