"""The two shipped models."""

from pathlib import Path


def bundled_path(modality: str) -> Path:
    return Path(__file__).with_name(f"{modality}.pt")
