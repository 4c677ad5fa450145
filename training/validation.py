"""Following a run on a fixed set of patches, and drawing what it does."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from VesselSegLogic.files import replacing
from VesselSegLogic.tables import write_table

from .augmentation import Augmentation
from .batches import Batches, Material
from .recipe import Recipe

HISTORY_COLUMNS = ("step", "minutes", "loss", "validation_loss", "validation_dice")
SEED = 2**31 - 1  # no run's own, and the same for all, so that runs can be compared
LARGEST_SIDE = 64
PATCHES = 24  # fewer for a large network
OVERLAYS = 8


class Validation:
    def __init__(self, recipe: Recipe, material: Material, count: int | None = None) -> None:
        stage = recipe.stages[-1]
        stage = replace(stage, batch=1, patch=[min(side, LARGEST_SIDE) for side in stage.patch])
        batches = Batches(replace(recipe, augmentation=Augmentation()), stage, material, SEED)
        count = count or int(np.clip(1.5 * recipe.tile_voxels / np.prod(stage.patch), 2, PATCHES))
        self.loss = recipe.loss
        self.image, self.label, self.weight = map(torch.cat, zip(*(batches[n] for n in range(count)), strict=True))

    @torch.no_grad()
    def logits(self, network: nn.Module) -> Tensor:
        device = next(network.parameters()).device
        return torch.cat([network(images.to(device)).cpu() for images in self.image.split(4)])

    def figures(self, logits: Tensor) -> dict[str, float]:
        """Return the voxel loss, and Dice, precision and recall pooled over all voxels whose truth is known."""
        found, true = ((values & (self.weight > 0)) for values in (logits > 0, self.label > 0.5))
        both, found_count, true_count = (int(voxels.sum()) for voxels in (found & true, found, true))
        return {
            "loss": float(self.loss.of_logits(logits, self.label, self.weight)),
            "dice": 2 * both / max(found_count + true_count, 1),
            "precision": both / max(found_count, 1),
            "recall": both / max(true_count, 1),
        }

    def draw_overlays(self, figure: Any, logits: Tensor) -> None:
        fullest = self.label.flatten(1).sum(1).argsort(descending=True)[:OVERLAYS]
        for (above, below), number in zip(figure.subplots(2, len(fullest), squeeze=False).T, fullest, strict=True):
            image, true, found = (
                volumes[number, 0].numpy()
                for volumes in (self.image, self.label > 0.5, (logits > 0) & (self.weight > 0))
            )
            z = true.sum((1, 2)).argmax()
            above.imshow(image[z], cmap="gray")
            for mask, colour in ((true[z], "cyan"), (found[z], "red")):
                above.contour(mask, [0.5], colors=colour, linewidths=0.8)
            below.imshow(np.stack([found.any(0), true.any(0), true.any(0)], axis=-1).astype(float))
            above.set_axis_off()
            below.set_axis_off()
        figure.suptitle(
            "Label in cyan, model in red. Above: one slice. Below: through the patch, white where both are."
        )


def write_progress(folder: Path, history: Sequence[dict[str, float]], validation: Validation, logits: Tensor) -> None:
    write_table(folder / "history.csv", HISTORY_COLUMNS, history)
    if not importlib.util.find_spec("matplotlib"):  # a bare GPU machine trains without pictures
        return
    from matplotlib.figure import Figure

    curves, overlays = Figure((10, 3.6), layout="constrained"), Figure((14, 4), layout="constrained")
    loss_axes, dice_axes = curves.subplots(1, 2)
    for axes, column in zip((loss_axes, loss_axes, dice_axes), HISTORY_COLUMNS[2:], strict=True):
        axes.plot(
            [row["step"] for row in history], [row[column] for row in history], ".-", label=column.replace("_", " ")
        )
        axes.set_xlabel("step")
        axes.legend()
    validation.draw_overlays(overlays, logits)
    for figure, name in ((curves, "curves.png"), (overlays, "overlays.png")):
        with replacing(folder / name) as draft:
            figure.savefig(draft)
