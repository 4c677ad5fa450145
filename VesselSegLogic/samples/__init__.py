"""Small simulated scans with known truth. `python -m training.samples` makes them."""

from pathlib import Path


def sample_paths(modality: str) -> tuple[Path, Path]:
    """Return the scan and its true mask."""
    folder = Path(__file__).parent
    return folder / f"{modality}.nii.gz", folder / f"{modality}-truth.nii.gz"
