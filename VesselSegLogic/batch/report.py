"""One self-contained page for a batch, on which a hundred cases can be checked in minutes."""

import base64
import html
from collections.abc import Sequence
from pathlib import Path

from ..files import replacing
from .records import PICTURE, load_records, summary_row

REPORT = "report.html"
FIGURES = {
    "volume_ml": "ml",
    "length_mm": "mm of centreline",
    "branches": "branches",
    "junctions": "junctions",
    "pieces": "pieces",
}
METHODS = {
    "modality": "modality",
    "spacing_mm": "voxel size (mm)",
    "coverage_mm": "coverage (mm)",
    "version": "version",
    "model_hash": "model",
    "sensitivity": "sensitivity",
    "edited": "edited",
}
COVERAGE_TOLERANCE = 1.15
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>VesselSeg batch</title>
<meta name="viewport" content="width=device-width"><style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 1.5rem; color: #1c2230 }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(560px, 100%), 1fr)); gap: 1.5rem }
h2 { font-size: 1.05rem; margin: 0; overflow-wrap: anywhere } p { margin: .3rem 0 } img { width: 100% }
.method { color: #5a6272; font-size: .85rem } .warning, .error { padding: .3rem .6rem; border-left: 4px solid }
.warning { background: #fff5dc; border-color: #d99400 } .error { background: #fde7e5; border-color: #c62f22 }
</style><h1>VesselSeg batch</h1>
"""


def write_report(output: Path) -> None:
    rows = [summary_row(output, record) for record in load_records(output)]
    done = [row for row in rows if row["status"] == "done"]
    counts = (
        f"{len(done)} done, {len(rows) - len(done)} failed, {sum(bool(row['warnings']) for row in done)} with warnings."
    )
    with replacing(output / REPORT) as draft, draft.open("w", encoding="utf-8", errors="replace") as page:
        page.write(
            HEAD + _paragraph(counts) + "".join(_paragraph(text, "warning") for text in _mixtures(done)) + "<br><main>"
        )
        for row in sorted(rows, key=lambda row: row["status"] == "done"):
            page.write(_card(row, output / row["case"] / PICTURE))
        page.write("</main></html>")


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{html.escape(text)}</p>' if text else ""


def _card(row: dict[str, str], picture: Path) -> str:
    parts = [
        f"<section><h2>{html.escape(row['case'])}</h2>",
        _paragraph(
            ", ".join(
                filter(None, [row["verdict"], *(f"{row[name]} {unit}" for name, unit in FIGURES.items() if row[name])])
            )
        ),
        _paragraph("; ".join(f"{label}: {row[name]}" for name, label in METHODS.items() if row[name]), "method"),
        _paragraph(row["error"], "error"),
        _paragraph(row["warnings"], "warning"),
    ]
    if row["volume_ml"] and picture.exists():  # without figures, the picture is of an older mask
        data = base64.b64encode(picture.read_bytes()).decode()
        parts.append(f'<img alt="Three MIPs, without and with the mask" src="data:image/png;base64,{data}">')
    return "".join(parts) + "</section>\n"


def _mixtures(rows: Sequence[dict[str, str]]) -> list[str]:
    """Name each way in which the cases differ that changes their figures."""
    notes = []
    for name, label in METHODS.items():
        values = sorted({row[name] for row in rows} - {""})
        if name == "coverage_mm" and values:
            thinnest = [min(map(float, value.split(" x "))) for value in values]
            values = values if max(thinnest) > COVERAGE_TOLERANCE * min(thinnest) else []
        if len(values) > 1:
            listed = "; ".join(values[:6]) + ("; and more" if len(values) > 6 else "")
            notes.append(f"The cohort mixes {label}: {listed}. Compare figures across these with care.")
    return notes
