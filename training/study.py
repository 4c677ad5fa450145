"""Runs on the same data: a single fit, the folds of a cross-validation, or the variants of an ablation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from VesselSegLogic.metrics import all_metrics, precision_recall
from VesselSegLogic.model import Model
from VesselSegLogic.pipeline import segment

from .batches import Material
from .loop import Budget, Run
from .recipe import Recipe
from .sources import Sources
from .validation import Validation

if TYPE_CHECKING:
    from .data.cohort import Cohort


@dataclass(frozen=True)
class Study:
    budget: Budget
    sources: Sources
    cohort: "Cohort | None" = None
    simulated_share: float = 0.0
    start: Model | None = None
    device: str = "auto"
    workers: int = 0
    report: Callable[[str], None] = print

    def fit(self, recipe: Recipe, folder: Path, seed: int, held_out: Sequence[str] = (), watched: bool = True) -> Run:
        """Train on all but the held-out cases. A run that is `watched` validates on those, and leaves pictures."""
        material = checked_on = Material(self.sources)
        if self.cohort:
            stored = self.cohort.stored
            cases = [stored[case] for case in stored if case not in held_out]
            material = Material(self.sources, cases, self.simulated_share)
            checked_on = Material(self.sources, [stored[case] for case in held_out] or cases, 0.0)
        run = Run(recipe, folder, seed=seed, device=self.device, start=self.start)
        validation = Validation(recipe, checked_on) if watched else None
        run.fit(material, self.budget, validation, workers=self.workers, report=self.report)
        return run

    def score(self, weights: Path, modality: str, cases: Sequence[str]) -> list[dict]:
        """Segment whole scans as a user would, and return each one's name and metrics."""
        assert self.cohort
        rows = []
        for pair in (pair for pair in self.cohort.pairs if pair.case in cases):
            scan, vessels, unknown, _ = self.cohort.read(pair)
            result = segment(scan, modality=modality, weights=weights, device=self.device)
            known = unknown == 0
            curve = precision_recall(result.probability * known, vessels)
            figures = all_metrics(result.mask * known, vessels, scan.spacing, curve)
            rows.append({"case": pair.case, **figures})
        return rows
