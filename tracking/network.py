"""The YOLO-style network. The spiking layer is its only way in."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from trispike.model.design.keys import Design
from trispike.model.plan.quantise import quantise
from trispike.tracking.stdp_layer import Kernels

STRIDES = (4, 8, 16)  # the side of each head's cells, in pixels
KERNELS = 16
DETAIL_CHANNELS = 40
BOX, OBJECTNESS, CLASSES = slice(0, 4), 4, slice(5, None)  # a head's channels
NORM_EPSILON, NORM_MOMENTUM = 1e-4, 0.03  # Li et al.'s
WHITENING_FLOOR = 0.01  # of the mean variance; weaker directions are mostly rounding
INITIAL_OBJECTNESS = -4.0  # nearly every cell is empty
# A head gives half a box's side as a logarithm, of a multiple of this many strides.
HALF_SIDE_STRIDES = 1.5
MAX_LOG_SIDE = 4


class Output(NamedTuple):
    heads: list[Tensor]
    detail: Tensor
    """The spikes and the second layer's maps, which still tell one vehicle from another."""


class SpikingLayer(nn.Module):
    """The golden model's convolutional layer with STDP off, on whole frames. SGD leaves it alone.

    All its numbers are integers that float32 holds exactly.
    """

    kernels: Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        layer, registers, _ = quantise(design).layers[0]
        self.shape = layer.connection.down  # the kernels are square
        self.threshold = registers.inference_threshold / 2**layer.neuron.fraction_bits
        self.register_buffer("kernels", torch.zeros(layer.connection.sources, layer.kernels))

    def set_kernels(self, kernels: Kernels) -> None:
        self.kernels.copy_(torch.from_numpy(kernels))

    def forward(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each position's membrane potentials, and each pooling cell's spikes."""
        side, count = self.shape.kernel, self.kernels.shape[1]
        weights = self.kernels.T.reshape(count, side, side, -1).permute(0, 3, 1, 2)
        # A GPU may convolve by a transform, which is not exact.
        potentials = functional.conv2d(counts, weights, None, self.shape.stride, side // 2).round_()
        # At each position the highest potential fires, if it is above the threshold. Potentials
        # are whole numbers, so taking off a fraction that grows with the kernel's number gives a
        # tie to the lowest kernel. A potential that only equals the threshold stays below the bar.
        ranks = potentials - torch.arange(count, device=counts.device)[:, None, None] / count
        bar = self.threshold // 1 + 0.5 / count
        best = ranks.amax(dim=1, keepdim=True).clamp_(min=bar)
        spikes = ranks.ge_(best)
        return potentials, functional.avg_pool2d(spikes, self.shape.pool, divisor_override=1)


def _normalised(layer: nn.Module, channels: int) -> nn.Sequential:
    return nn.Sequential(
        layer, nn.BatchNorm2d(channels, NORM_EPSILON, NORM_MOMENTUM), nn.ReLU(True)
    )


def _conv(inputs: int, outputs: int, stride: int = 1, side: int = 3, gap: int = 1) -> nn.Sequential:
    padding = side // 2 * gap
    return _normalised(nn.Conv2d(inputs, outputs, side, stride, padding, gap, bias=False), outputs)


class Network(nn.Module):
    """The maps get coarser from `near` (stride 4) over `fine` (8) to `coarse` (16).

    On the way back, each is merged into the finer one, and each stride has a head. The attributes'
    names are those of the arrays in a detector file.
    """

    def __init__(self, design: Design, classes: int) -> None:
        super().__init__()
        self.spiking = SpikingLayer(design)
        self.whitening = nn.Conv2d(KERNELS, KERNELS, 1).requires_grad_(False)
        self.detail = _conv(KERNELS, DETAIL_CHANNELS - KERNELS, stride=2)
        self.near = _conv(DETAIL_CHANNELS, 32)
        self.fine = nn.Sequential(_conv(32, 48, stride=2), _conv(48, 48))
        self.coarse = nn.Sequential(
            _conv(48, 80, stride=2), _conv(80, 80), _conv(80, 80, gap=2), _conv(80, 128, side=1)
        )
        self.deconvolution = _normalised(nn.ConvTranspose2d(128, 48, 3, 2, 1, 1, bias=False), 48)
        self.merge = nn.Sequential(_conv(96, 48, side=1), _conv(48, 48))
        self.lift = nn.Sequential(nn.Conv2d(48, 32, 1, bias=False), nn.Upsample(scale_factor=2))
        self.finest = _conv(32, 24)
        self.heads = nn.ModuleList(_head(inputs, classes) for inputs in (24, 48, 128))

    def forward(self, counts: Tensor) -> Output:
        potentials, spikes = self.spiking(counts)
        potentials = self.whitening(potentials)
        detail = torch.cat((self.detail(potentials), spikes / self.spiking.shape.pool), dim=1)
        near = self.near(detail)
        fine = self.fine(near)
        coarse = self.coarse(fine)
        merged = self.merge(torch.cat((fine, self.deconvolution(coarse)), dim=1))
        levels = self.finest(near + self.lift(merged)), merged, coarse
        return Output([head(maps) for head, maps in zip(self.heads, levels, strict=True)], detail)

    def move_to(self, processor: torch.device) -> Self:
        return self.to(processor, memory_format=torch.channels_last)

    def fit_whitening(self, counts: Tensor) -> None:
        """Decorrelates the kernels' potentials on these pictures.

        All kernels are positive, so what they share would drown what tells them apart.
        """
        potentials = self.spiking(counts)[0].transpose(0, 1).flatten(1).cpu().double()
        variances, axes = torch.linalg.eigh(potentials.cov())
        scales = (variances + WHITENING_FLOOR * variances.mean() + 1).rsqrt()
        matrix = (axes * scales) @ axes.T
        offset = -matrix @ potentials.mean(dim=1)
        self.whitening.load_state_dict({"weight": matrix[..., None, None], "bias": offset})


def _head(inputs: int, classes: int) -> nn.Conv2d:
    head = nn.Conv2d(inputs, CLASSES.start + classes, 1)
    assert head.bias is not None
    with torch.no_grad():
        head.weight.mul_(0.1)
        head.bias.zero_()
        head.bias[OBJECTNESS] = INITIAL_OBJECTNESS
    return head


def as_input(counts: NDArray[np.uint8], processor: torch.device) -> Tensor:
    """Turns [picture, row, column, channel] into PyTorch's order of axes.

    The channels stay last in memory, which is fastest on a CPU.
    """
    return torch.from_numpy(counts).to(processor).permute(0, 3, 1, 2).float()


def cell_centres(rows: int, columns: int, stride: int) -> NDArray[np.float32]:
    """[cell, (x, y)], row by row."""
    grid = np.mgrid[:rows, :columns].reshape(2, -1)[::-1].T
    return ((grid + 0.5) * stride).astype(np.float32)


def decoded(heads: list[Tensor]) -> Tensor:
    """[picture, cell, channel] over all heads, with the boxes in pixels."""
    parts = []
    for head, stride in zip(heads, STRIDES, strict=True):
        cells = head.flatten(2).transpose(1, 2)
        grid = torch.from_numpy(cell_centres(head.shape[2], head.shape[3], stride)).to(head.device)
        middles = grid + cells[..., :2] * stride
        log_sides = cells[..., 2:4].clamp(-MAX_LOG_SIDE, MAX_LOG_SIDE)
        halves = log_sides.exp() * (HALF_SIDE_STRIDES * stride)
        parts.append(torch.cat((middles - halves, middles + halves, cells[..., BOX.stop :]), -1))
    return torch.cat(parts, dim=1)


def best_processor() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
