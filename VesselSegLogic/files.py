"""Writing files so that they appear whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it over `path` only if the block finishes."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".vesselseg-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
