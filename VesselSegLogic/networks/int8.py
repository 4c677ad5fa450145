"""The 3x3x3 convolutions of a folded network in 8-bit integers, which x86 CPUs run two to four times as fast.

Each channel of a convolution's input has its own step, from a range that was measured when the model was trained.
The ranges do not depend on the scan, so a region or another tiling is rounded alike.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

Ranges = dict[str, Tensor]  # for each convolution, by name: the least and greatest of its input, (2, channels)
COVERED_IMAGES = 0.85  # a range holds the extremes of this share of images; the rest saturate, for a finer step
NARROWEST_RANGE = 0.1  # of the layer's widest, since a channel that was never active may yet be
ONES = [1, 1, 1]


@contextlib.contextmanager
def measure_ranges(folded: nn.Module) -> Iterator[Ranges]:
    """Watch a folded network while it runs on typical images. The result is filled when the block ends."""
    seen: dict[str, list[Tensor]] = {}
    images = 0

    def count(_module: nn.Module, inputs: tuple[Tensor]) -> None:
        nonlocal images
        images = len(inputs[0])

    def note(name: str, _module: nn.Module, inputs: tuple[Tensor]) -> None:
        voxels = inputs[0].movedim(1, -1).reshape(images, -1, inputs[0].shape[1])  # a dilated stage has more grids
        seen.setdefault(name, []).append(torch.stack([voxels.amin(1), voxels.amax(1)]))

    hooks = [folded.register_forward_pre_hook(count)] + [
        module.register_forward_pre_hook(functools.partial(note, name))
        for name, module in folded.named_modules()
        if isinstance(module, nn.Conv3d) and module.kernel_size == (3, 3, 3) and module.in_channels >= 8
    ]
    ranges: Ranges = {}
    yield ranges
    for hook in hooks:
        hook.remove()
    for name, extremes in seen.items():
        least, greatest = torch.cat(extremes, 1).cpu()
        ranges[name] = torch.stack([least.quantile(1 - COVERED_IMAGES, 0), greatest.quantile(COVERED_IMAGES, 0)])


@functools.cache
def is_available() -> bool:
    """Try the operators: they are torch's own, differ between its versions, and are fast only on x86."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512") or not torch.backends.mkldnn.enabled:
        return False
    ones = torch.ones((1, 8, 3, 3, 3), dtype=torch.uint8).contiguous(memory_format=torch.channels_last_3d)
    try:
        total = Int8Convolution(torch.ones(8, 8, 3, 3, 3), torch.zeros(8), zero=0)(ones, torch.float32)
    except (AttributeError, RuntimeError):
        return False
    return bool(total.max().round() == ones.sum())


class Int8Convolution:
    """A kernel, packed for oneDNN. It takes bytes, and gives floats or, saturating like a ReLU, bytes."""

    def __init__(self, kernel: Tensor, bias: Tensor, zero: int) -> None:
        steps = kernel.abs().amax((1, 2, 3, 4)).clamp(min=1e-12) / 127
        integers = _rounded(kernel / steps.view(-1, 1, 1, 1, 1)).clamp(-127, 127).to(torch.int8).contiguous()
        packed = torch.ops.onednn.qconv_prepack(integers, steps, 1.0, zero, ONES, ONES, ONES, 1, None)
        weight_zeros = torch.zeros(len(kernel), dtype=torch.long)
        self.arguments = (1.0, zero, packed, steps, weight_zeros, bias, ONES, ONES, ONES, 1, 1.0, 0)

    def __call__(self, features: Tensor, result: torch.dtype | None) -> Tensor:
        return torch.ops.onednn.qconv_pointwise(features, *self.arguments, result, "none", [], "")


def _rounded(kernel: Tensor) -> Tensor:
    """Round so that each 27 taps keep their sum. Features are smooth, so the sum's error is the one that shows."""
    taps = kernel.flatten(2)
    remainders = taps - taps.floor()
    rank = remainders.argsort(descending=True).argsort()
    return (taps.floor() + (rank < remainders.sum(-1, keepdim=True).round())).view(kernel.shape)


class Int8Chain(nn.Module):
    """Convolutions with a ReLU between each two, and perhaps batch norm and a ReLU before them. Floats in and out."""

    def __init__(self, norm: nn.BatchNorm3d | None, convolutions: Sequence[nn.Conv3d], ranges: Sequence[Tensor]):
        super().__init__()
        zero = 128 if ranges[0].min() < 0 else 0
        widest = [extremes.abs().amax(0) + 1e-6 for extremes in ranges]
        steps = [greatest.clamp(min=NARROWEST_RANGE * greatest.max()) / 255 for greatest in widest]
        steps[0] *= 255 / (255 - zero)
        gain, shift = 1 / steps[0], torch.full_like(steps[0], zero + 0.5)  # the half makes the cast round
        if norm:
            assert norm.running_var is not None and norm.running_mean is not None
            gain = gain * norm.weight / (norm.running_var + norm.eps).sqrt()
            shift += norm.bias / steps[0] - gain * norm.running_mean
        self.gain, self.shift = gain, shift
        self.convolutions = []
        steps.append(torch.ones(convolutions[-1].out_channels))
        for index, (convolution, before, after) in enumerate(zip(convolutions, steps, steps[1:], strict=False)):
            kernel = convolution.weight * before.view(-1, 1, 1, 1) / after.view(-1, 1, 1, 1, 1)
            bias = torch.zeros_like(after) if convolution.bias is None else convolution.bias / after
            self.convolutions.append(Int8Convolution(kernel, bias, 0 if index else zero))

    def forward(self, features: Tensor) -> Tensor:
        integers = torch.addcmul(self.shift, features.movedim(1, -1), self.gain).clamp_(0, 255).byte().movedim(-1, 1)
        for convolution in self.convolutions[:-1]:
            integers = convolution(integers, None)
        return self.convolutions[-1](integers, torch.float32)


def quantise(folded: nn.Module, ranges: Ranges) -> None:
    """Replace each run of convolutions in a folded float32 network by an `Int8Chain`."""
    range_of = {module: ranges[name] for name, module in folded.named_modules() if name in ranges}

    def replace_within(parent: nn.Module) -> None:
        for name, child in parent.named_children():
            if isinstance(child, nn.Sequential) or child in range_of:
                setattr(parent, name, nn.Sequential(*chained(list(_flattened(child)))))
            else:
                replace_within(child)

    def chained(layers: list) -> Iterator[nn.Module]:
        def goes_on() -> bool:
            return len(layers) > 1 and isinstance(layers[0], nn.ReLU) and layers[1] in range_of

        while layers:
            layer, norm = layers.pop(0), None
            if isinstance(layer, nn.BatchNorm3d) and goes_on():
                norm, layer, layers = layer, layers[1], layers[2:]
            if layer not in range_of:
                replace_within(layer)
                yield layer
                continue
            run = [layer]
            while goes_on():
                run, layers = [*run, layers[1]], layers[2:]
            yield Int8Chain(norm, run, [range_of[convolution] for convolution in run])

    replace_within(folded)


def _flattened(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, nn.Sequential):
        for child in module:
            yield from _flattened(child)
    else:
        yield module
