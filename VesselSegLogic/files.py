"""Writing files so that they appear whole or not at all."""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SURFACE_ENDINGS = (".stl", ".ply", ".obj", ".vtp")
DRAFT_PREFIX = ".vesselseg-draft-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it over `path` only if the block finishes."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=DRAFT_PREFIX) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file, or "" if there is none."""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1), encoding="utf-8")


def remove_drafts(folder: Path) -> None:
    """Remove what a killed process left in a folder and the folders directly in it."""
    for draft in (*folder.glob(f"{DRAFT_PREFIX}*"), *folder.glob(f"*/{DRAFT_PREFIX}*")):
        shutil.rmtree(draft, ignore_errors=True)
