"""Telling from their names which files belong to one case."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from .reading.image_file import IMAGE_ENDINGS

SCAN_WORDS = {"image", "images", "imagestr", "img", "scan", "scans", "volumes"}
LABEL_WORDS = {
    *("label", "labels", "labelstr", "labelmap", "mask", "masks", "seg", "segs", "segmentation", "segmentations"),
    *("vessel", "vessels", "gt", "truth", "edited", "corrected", "pred", "prediction", "predictions"),
}
FIRST_CHANNEL = "0000"  # nnU-Net adds this to a scan's name, and not to its label's

Key = tuple[str, ...]
T = TypeVar("T")


def stem(name: str) -> str:
    ending = next((ending for ending in (".seg.nrrd", *IMAGE_ENDINGS) if name.lower().endswith(ending)), "")
    return name[: len(name) - len(ending)]


def words(path: Path) -> list[str]:
    name = unicodedata.normalize("NFKC", stem(path.as_posix()))  # macOS splits accents off
    return re.findall(r"[^\W_]+", name.casefold())


def case_key(relative: Path) -> Key:
    """Return the words of a path that name its case, without those that name the file's part in it."""
    return tuple(word for word in words(relative) if word not in SCAN_WORDS | LABEL_WORDS)


def partners(key: Key, others: dict[Key, list[T]]) -> list[T]:
    """Return what belongs to the same case, allowing for nnU-Net's channel number on either side."""
    shorter = key[:-1] if key[-1:] == (FIRST_CHANNEL,) else key
    return others.get(key) or others.get((*key, FIRST_CHANNEL)) or others.get(shorter) or []


def by_case(folder: Path, paths: Iterable[Path]) -> dict[Key, list[Path]]:
    cases: dict[Key, list[Path]] = {}
    for path in paths:
        cases.setdefault(case_key(path.relative_to(folder)), []).append(path)
    return cases
