"""The one training loop, for both networks and every recipe."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from VesselSegLogic.devices import choose_device, fast_precision, to_channels_last
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import replacing
from VesselSegLogic.model import Model, load_plain, save_model
from VesselSegLogic.networks import build_network

from .batches import SimulatedBatches
from .recipe import Recipe, Stage
from .sources import Sources

CHECKPOINT_VERSION = 1
CHECKPOINT_SECONDS = 120
REPORT_STEPS = 100
GRADIENT_NORM_LIMIT = 2.0


@dataclass(frozen=True)
class Budget:
    """A run lasts for `minutes` if they are given, otherwise for `steps`."""

    steps: int
    minutes: float | None = None

    def progress(self, step: int, seconds: float) -> float:
        return step / self.steps if self.minutes is None else seconds / (60 * self.minutes)


class Run:
    """A training run in a folder. If the folder holds a checkpoint, the run goes on from it."""

    def __init__(
        self, recipe: Recipe, folder: Path, *, seed: int = 0, device: str = "auto", start: Model | None = None
    ) -> None:
        self.recipe, self.folder, self.seed = recipe, folder, seed
        self.device = choose_device(device)
        torch.manual_seed(seed)
        self.network = build_network(recipe.model.architecture)
        if start:
            if start.settings.architecture != recipe.model.architecture:
                raise VesselSegError(f"The starting model has another architecture than the recipe {recipe.name}.")
            self.network.load_state_dict(start.network.state_dict())
        to_channels_last(self.network.to(self.device))
        self.started_from = start.provenance if start else None
        self.average = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        self.optimisers = recipe.optimiser.build(self.network)
        self.full_rates = [optimiser.param_groups[0]["lr"] for optimiser in self.optimisers]
        self.step, self.seconds = 0, 0.0
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / "checkpoint.pt").exists():
            self._resume()

    def fit(self, sources: Sources, budget: Budget, *, workers: int = 0, report: Callable[[str], None] = print) -> Path:
        """Train until the budget is spent, and return the path of the model file."""
        stage, losses = self.recipe.stage_at(budget.progress(self.step, self.seconds)), []
        batches = self._enter(stage, sources, workers)
        last_save = time.monotonic()
        while (progress := budget.progress(self.step, self.seconds)) < 1:
            started = time.monotonic()
            if stage is not self.recipe.stage_at(progress):
                stage = self.recipe.stage_at(progress)
                batches = self._enter(stage, sources, workers)
            losses.append(self._learn(next(batches), progress))
            self.step += 1
            self.seconds += time.monotonic() - started
            if self.step % REPORT_STEPS == 0:
                mean = torch.stack(losses).mean()
                report(f"{progress:4.0%}  {stage.name}  step {self.step}  {self.seconds / 60:.1f} min  loss {mean:.4f}")
                losses.clear()
            if time.monotonic() - last_save > CHECKPOINT_SECONDS:
                self._save()
                last_save = time.monotonic()
        self._save()
        return self.folder / "model.pt"

    def _enter(self, stage: Stage, sources: Sources, workers: int) -> Iterator[list[Tensor]]:
        for module in self.network.modules():
            module.training = not (stage.frozen_norm and isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d))
        data = SimulatedBatches(self.recipe, stage, sources, self.seed)
        steps = itertools.count(self.step)
        return iter(torch.utils.data.DataLoader(data, batch_size=None, sampler=steps, num_workers=workers))

    def _learn(self, batch: list[Tensor], progress: float) -> Tensor:
        # oneDNN's bfloat16 kernel gradients are wrong on a grid two voxels wide, as a patch of 16 becomes.
        is_safe = self.device.type != "cpu" or min(batch[0].shape[2:]) > 16
        is_mixed = is_safe and fast_precision(self.device) == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed):
            loss = self.recipe.loss.of_network(self.network, *(part.to(self.device) for part in batch))
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM_LIMIT, error_if_nonfinite=True)
        for optimiser, rate in zip(self.optimisers, self.full_rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * self.recipe.optimiser.rate_factor(progress)
            optimiser.step()
        # The window grows with the run, so that a short run is not averaged with its starting point.
        share = 1 / min(self.recipe.optimiser.average_over, 1 + self.step / 10)
        for name, tensor in self.network.state_dict().items():
            if tensor.is_floating_point():
                self.average[name].lerp_(tensor, share)
        return loss.detach()

    def _save(self) -> None:
        checkpoint = {
            "format_version": CHECKPOINT_VERSION,
            "settings": asdict(self.recipe.model),
            "step": self.step,
            "seconds": self.seconds,
            "network": self.network.state_dict(),
            "average": self.average,
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }
        with replacing(self.folder / "checkpoint.pt") as draft:
            torch.save(checkpoint, draft)
        averaged = build_network(self.recipe.model.architecture)
        averaged.load_state_dict(self.average)
        provenance = {
            "recipe": self.recipe.name,
            "seed": self.seed,
            "steps": self.step,
            "minutes": round(self.seconds / 60, 1),
            "device": self.device.type,
            "started_from": self.started_from,
        }
        save_model(Model(averaged, self.recipe.model, provenance), self.folder / "model.pt")

    def _resume(self) -> None:
        checkpoint = load_plain(self.folder / "checkpoint.pt")
        if checkpoint["settings"]["architecture"] != self.recipe.model.architecture:
            raise VesselSegError(f"{self.folder} holds a run of another network; choose a new output folder.")
        self.step, self.seconds = checkpoint["step"], checkpoint["seconds"]
        self.average = {name: tensor.to(self.device) for name, tensor in checkpoint["average"].items()}
        self.network.load_state_dict(checkpoint["network"])
        for optimiser, state in zip(self.optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(state)
