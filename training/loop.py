"""The one training loop, for both networks and every recipe."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from VesselSegLogic.devices import choose_device, has_bfloat16, to_channels_last
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import replacing
from VesselSegLogic.model import Model, load_plain, save_model
from VesselSegLogic.networks import Network, build_network, fold
from VesselSegLogic.networks.int8 import measure_ranges

from . import team
from .batches import Batches, Material
from .losses import Loss
from .recipe import Recipe, Stage
from .validation import Validation, write_progress

CHECKPOINT_VERSION = 1
CHECKPOINT_SECONDS = 120
CURVE_POINTS = 10  # a short run saves this often, so that it has a curve and loses little to a kill ...
SAVING_SHARE = 0.15  # ... unless that would take more of its time than this
REPORT_SECONDS = 10
GRADIENT_NORM_LIMIT = 2.0
NORM_BATCHES = 100  # from which averaged weights get their batch-norm statistics


@dataclass(frozen=True)
class Budget:
    """A run lasts for `minutes` if they are given, otherwise for `steps`."""

    steps: int
    minutes: float | None = None

    def progress(self, step: int, seconds: float) -> float:
        return step / self.steps if self.minutes is None else seconds / (60 * self.minutes)


class _Objective(nn.Module):
    """The network with its loss, as one module for DistributedDataParallel to wrap."""

    def __init__(self, network: Network, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, *batch: Tensor) -> Tensor:
        return self.loss.of_network(self.network, *batch)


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
        self.averaged = copy.deepcopy(self.network).eval()
        self.optimisers = recipe.optimiser.build(self.network)
        self.full_rates = [optimiser.param_groups[0]["lr"] for optimiser in self.optimisers]
        self.step, self.seconds, self.snapshots = 0, 0.0, 0
        self.history: list[dict[str, float]] = []
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / "checkpoint.pt").exists():
            self._resume()
        self._objective = team.sharing_gradients(_Objective(self.network, recipe.loss))

    def fit(
        self,
        material: Material,
        budget: Budget,
        validation: Validation | None = None,
        *,
        workers: int = 0,
        report: Callable[[str], None] = print,
    ) -> Path:
        """Train until the budget is spent, and return the path of the model file."""
        began = time.monotonic() - self.seconds

        def measure_progress() -> float:
            self.seconds = time.monotonic() - began
            return budget.progress(self.step, self.seconds)

        def save(losses: list[Tensor]) -> float:
            """Return the seconds that must pass before the next."""
            started = time.monotonic()
            if team.rank() == 0:
                self._save(material, validation, float(torch.stack(losses).mean()) if losses else math.nan)
            return (time.monotonic() - started) / SAVING_SHARE

        progress = team.by_first(measure_progress)
        if self.step and progress >= 1:
            report(f"{self.folder} has already spent this budget; for more training, raise it or use a new folder.")
        elif self.step:
            report(f"Going on from step {self.step}.")
        stage = self.recipe.stage_at(progress)
        batches = self._enter(stage, material, workers)
        pause = save([]) if validation and not self.step else 0.0
        losses: list[Tensor] = []
        reported, saved, saved_progress = self.seconds, self.seconds, progress
        while progress < 1 or not self.step:
            if stage is not self.recipe.stage_at(progress):
                stage = self.recipe.stage_at(progress)
                batches = self._enter(stage, material, workers)
            losses.append(self._learn(next(batches), progress))
            self.step += 1
            self._average(progress, progress := team.by_first(measure_progress))
            if self.seconds - reported >= REPORT_SECONDS:
                reported, recent = self.seconds, torch.stack(losses[-100:]).mean()
                dice = f"  Dice {self.history[-1]['validation_dice']:.3f}" if self.history else ""
                place = f"{min(progress, 1):4.0%}  {stage.name}  step {self.step}  {self.seconds / 60:.1f} min"
                report(f"{place}  loss {recent:.4f}{dice}")
            is_due = validation is not None and progress - saved_progress >= 1 / CURVE_POINTS
            if progress < 1 and self.seconds - saved >= (pause if is_due else max(pause, CHECKPOINT_SECONDS)):
                pause = save(losses)
                losses, saved, saved_progress = [], self.seconds, progress
        if losses and self.recipe.optimiser.is_averaging and not stage.frozen_norm and team.rank() == 0:
            images = (next(batches)[0] for _ in range(min(NORM_BATCHES, 1 + self.step // 10)))
            update_bn(images, self.averaged, self.device)
        save(losses)
        return self.folder / "model.pt"

    def _enter(self, stage: Stage, material: Material, workers: int) -> Iterator[list[Tensor]]:
        for module in self.network.modules():
            module.training = not (stage.frozen_norm and isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d))
        data = Batches(self.recipe, stage, material, self.seed)
        numbers = itertools.count(self.step * team.size() + team.rank(), team.size())
        return iter(torch.utils.data.DataLoader(data, batch_size=None, sampler=numbers, num_workers=workers))

    def _learn(self, batch: list[Tensor], progress: float) -> Tensor:
        # oneDNN's bfloat16 kernel gradients are wrong on a grid two voxels wide, as a patch of 16 becomes.
        is_safe = self.device.type != "cpu" or min(batch[0].shape[2:]) > 16
        is_mixed = self.recipe.optimiser.mixed_precision and is_safe and has_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed):
            loss = self._objective(*(part.to(self.device) for part in batch))
        self.network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM_LIMIT).isfinite():
            raise VesselSegError(f"Training diverged at step {self.step}; lower the recipe's rates, and start anew.")
        for optimiser, rate in zip(self.optimisers, self.full_rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * self.recipe.optimiser.rate_factor(progress)
            optimiser.step()
        return loss.detach()

    def _average(self, before: float, after: float) -> None:
        settings = self.recipe.optimiser
        if settings.snapshots_at(after) > settings.snapshots_at(before):
            self.snapshots += 1
            share = 1 / self.snapshots
        elif self.snapshots:
            return
        else:  # the window grows with the run, so that a short run is not averaged with its starting point
            share = 1 / min(settings.average_over, 1 + self.step / 10)
        for mean, tensor in zip(self.averaged.state_dict().values(), self.network.state_dict().values(), strict=True):
            if tensor.is_floating_point():
                mean.lerp_(tensor, share)

    def _save(self, material: Material, validation: Validation | None, loss: float) -> None:
        provenance = {
            "recipe": self.recipe.name,
            "seed": self.seed,
            "steps": self.step,
            "minutes": round(self.seconds / 60, 1),
            "device": self.device.type,
            "labelled_scans": len(material.cases),  # never their names: a model file is made to be passed on
            "started_from": self.started_from,
        }
        model = Model(self.averaged, self.recipe.model, provenance)
        if validation:
            folded = fold(self.averaged)
            to_channels_last(folded)
            with measure_ranges(folded) as ranges:
                logits = validation.logits(folded)
            model = replace(model, ranges=ranges)
            figures = validation.figures(logits)
            row = {"step": self.step, "minutes": round(self.seconds / 60, 2), "loss": loss}
            if not self.history or self.history[-1]["step"] < self.step:
                self.history.append(row | {"validation_loss": figures["loss"], "validation_dice": figures["dice"]})
            write_progress(self.folder, self.history, validation, logits)
        checkpoint = {
            "format_version": CHECKPOINT_VERSION,
            "settings": asdict(self.recipe.model),
            "step": self.step,
            "seconds": self.seconds,
            "snapshots": self.snapshots,
            "history": self.history,
            "network": self.network.state_dict(),
            "average": self.averaged.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }
        with replacing(self.folder / "checkpoint.pt") as draft:
            torch.save(checkpoint, draft)
        save_model(model, self.folder / "model.pt")

    def _resume(self) -> None:
        path = self.folder / "checkpoint.pt"
        try:
            checkpoint = load_plain(path)
            architecture = checkpoint["settings"]["architecture"]
        except Exception as error:  # a foreign file fails in the unpickler in any number of ways
            raise VesselSegError(f"{path} is damaged; delete it, or choose a new output folder.") from error
        if architecture != self.recipe.model.architecture:
            raise VesselSegError(f"{self.folder} holds a run of another network; choose a new output folder.")
        self.step, self.seconds = checkpoint["step"], checkpoint["seconds"]
        self.snapshots, self.history = checkpoint.get("snapshots", 0), checkpoint.get("history", [])
        self.averaged.load_state_dict(checkpoint["average"])
        self.network.load_state_dict(checkpoint["network"])
        for optimiser, state in zip(self.optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(state)
