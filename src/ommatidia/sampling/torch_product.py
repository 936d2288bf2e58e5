"""The sampler's matrices, applied to a batch of frames in PyTorch."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn import functional

from ommatidia.colour import decode_srgb
from ommatidia.geometry import Floats
from ommatidia.sampling.matrices import CameraMatrix, camera_matrices, tent
from ommatidia.sampling.optics import Optics
from ommatidia.sampling.patches import PatchOptics
from ommatidia.sampling.product_kernel import MOST_VALUES, SIDE, decode, multiply

# A CPU takes items in eights, for its vectors, and about this many values, which stay in its cache.
_VALUES_IN_CACHE = 300_000
_sums = partial(functional.embedding_bag, mode="sum")


def _white(values: Tensor) -> int:
    return 1 if values.is_floating_point() else torch.iinfo(values.dtype).max


def _suits_kernels(values: Tensor) -> bool:
    """Ours have no derivative or `vmap`, and a program that is exported must run without them."""
    is_plain = values.is_cpu and not values.requires_grad
    if not is_plain or values.dtype not in (torch.uint8, torch.float32):
        return False
    if torch.compiler.is_compiling():
        return not torch.compiler.is_exporting()
    return torch.func.debug_unwrap(values) is values and unpack_dual(values).tangent is None


def _to_light(values: Tensor, is_linear: bool) -> Tensor:
    """A frame's values as linear light in float32, or in float64 if they are."""
    if not is_linear and _suits_kernels(values) and not torch.compiler.is_compiling():
        return _decoded_on_cpu(values)
    light = values if values.dtype == torch.float64 else values.float()
    light = light if values.is_floating_point() else light / _white(values)
    return light if is_linear else decode_srgb(light, torch)


@torch.library.custom_op("ommatidia::decode_srgb", mutates_args=(), device_types="cpu")
def _decoded_on_cpu(values: Tensor) -> Tensor:
    """PyTorch's power would take three times as long as the whole product."""
    light, scale = values.new_empty(values.shape, dtype=torch.float32), 1 / _white(values)
    decode(values.contiguous().numpy().ravel(), np.float32(scale), light.numpy().ravel())
    return light


@torch.library.custom_op("ommatidia::product", mutates_args=(), device_types="cpu")
def _product_on_cpu(frames: Tensor, is_linear: bool, matrix: list[Tensor]) -> Tensor:
    """(B, C, H, W) to (B, P, C), by a CSR matrix's starts, columns and weights."""
    count, channels, height, width = frames.shape
    is_last = frames.stride(1) == 1 and frames[0].numel() <= MOST_VALUES
    values = (frames.movedim(1, -1) if is_last else frames).contiguous().numpy()
    values = values.reshape(-1, height * width, channels if is_last else 1)
    out = frames.new_zeros(count, len(matrix[0]) - 1, channels, dtype=torch.float32)
    arrays = tuple(each.numpy() for each in matrix)
    multiply(values, 1 / _white(frames), is_linear, arrays, out.numpy())
    return out


@_product_on_cpu.register_fake
def _(frames: Tensor, _is_linear: bool, matrix: list[Tensor]) -> Tensor:
    count, channels, *_ = frames.shape
    return frames.new_empty(count, matrix[0].shape[0] - 1, channels, dtype=torch.float32)


def _in_parts(read: Callable[..., Tensor], *frames: Tensor) -> Tensor:
    """`read` of these batches, a few items at a time."""
    if not frames[0].is_cpu or torch.compiler.is_compiling():
        return read(*frames).contiguous()
    step = 8 * math.ceil(_VALUES_IN_CACHE / (8 * frames[0][0].numel()))
    return torch.cat([read(*part) for part in zip(*(f.split(step) for f in frames), strict=True)])


class SparseProduct:
    """An eye at one orientation, behind cameras of fixed sizes, on one device.

    Attributes:
        valid: (N, S, S), as in a compound image.
        coverage: (N,), likewise.
    """

    def __init__(
        self, optics: Optics | PatchOptics, rig_from_eye: Floats, device: torch.device
    ) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=device)

        self._cameras, self._patches = [], []
        if isinstance(optics, PatchOptics):
            for patch, squares in optics.parts:
                product = SparseProduct(squares, rig_from_eye, device)
                self._patches.append((product, tensor(patch.rows), tensor(patch.gains)))
            gain, valid, coverage = optics.gain(rig_from_eye)
            self._gain = tensor(gain[..., None])
        else:
            matrices, valid, coverage = camera_matrices(optics, rig_from_eye)
            self._cameras = [_CameraProduct(each, device) for each in matrices]
        self.valid, self.coverage = tensor(valid), tensor(coverage)

    def __call__(self, frames: Sequence[Tensor], is_linear: bool) -> Tensor:
        """From (B, C, H, W) of each camera to (B, N, S, S, C)."""
        if self._patches:
            return _in_parts(partial(self._of_patches, is_linear), *frames)
        first, *others = (
            camera(each, is_linear) for camera, each in zip(self._cameras, frames, strict=True)
        )
        return sum(others, first).unflatten(1, self.valid.shape)

    def _of_patches(self, is_linear: bool, *frames: Tensor) -> Tensor:
        parts = []
        for product, rows, gains in self._patches:
            squares = product(frames, is_linear)
            down = torch.einsum("tri,bnijk->bntrjk", rows.to(squares), squares)
            across = (rows * gains[:, None, None]).to(squares)
            parts.append(torch.einsum("tcj,bntrjk->bnrck", across, down))
        return sum(parts) * self._gain


class _CameraProduct:
    """`embedding_bag` is PyTorch's one sparse product that every device and the compiler take."""

    def __init__(self, matrix: CameraMatrix, device: torch.device) -> None:
        weights, (height, width), factor = matrix.weights, matrix.frame_shape, matrix.factor
        y, x = np.divmod(weights.indices, -(-width // factor))
        # Only the part of the frame that the eye looks at is read.
        (top, bottom), (left, right) = (
            (int(each.min()), int(each.max()) + 1) if len(each) else (0, 1) for each in (y, x)
        )
        self._rows, self._columns = slice(top, bottom), slice(left, right)
        self._mask = None if matrix.mask is None else torch.tensor(matrix.mask, device=device)
        self._tent: list[Tensor] = []
        pixels = (y - top) * (right - left) + x - left
        if factor > 1:
            (down, taps), (across, _) = (
                tent(height, factor, False),
                tent(width, factor, matrix.wraps),
            )
            parts = down[top:bottom], across[left:right], taps
            self._tent = [torch.tensor(each, device=device) for each in parts]
            pixels = (x - left) * (bottom - top) + y - top
        kind = torch.int32 if max(weights.nnz, weights.shape[1]) < 2**31 else torch.int64
        self._pixels = torch.tensor(pixels, dtype=kind, device=device)
        self._starts = torch.tensor(weights.indptr, dtype=kind, device=device)
        self._weights = torch.tensor(weights.data, device=device)

    def __call__(self, frames: Tensor, is_linear: bool) -> Tensor:
        """(B, C, H, W) to (B, P, C)."""
        seen = frames[..., self._rows, self._columns]
        count, _, height, width = seen.shape
        fits = count >= SIDE and SIDE <= height * width <= MOST_VALUES
        if fits and not self._tent and _suits_kernels(frames):
            return _product_on_cpu(seen, is_linear, [self._starts, self._pixels, self._weights])
        return _in_parts(partial(self._in_torch, is_linear), frames if self._tent else seen)

    def _in_torch(self, is_linear: bool, frames: Tensor) -> Tensor:
        """With the planes last, each weight is fetched once for all."""
        planes = frames.flatten(0, 1)
        if self._tent:
            table = self._reduced(_to_light(planes, is_linear))
        else:
            table = _to_light(planes.flatten(1).T.contiguous(), is_linear)
        weights = self._weights.to(table.dtype)
        sums = _sums(self._pixels, table, self._starts[:-1], per_sample_weights=weights)
        return sums.unflatten(1, frames.shape[:2]).movedim(1, 0)

    def _reduced(self, light: Tensor) -> Tensor:
        """(K, H, W) to (w h, K), column by column."""
        (down, across, taps), (count, height, _) = self._tent, light.shape

        def filtered(windows: Tensor, lines: Tensor) -> Tensor:
            return _sums(windows, lines, per_sample_weights=taps.to(lines).expand(windows.shape))

        light = light if self._mask is None else light.where(self._mask, 0)
        firsts = height * torch.arange(count, device=light.device)
        rows = filtered((down[:, None] + firsts[:, None]).flatten(0, 1), light.flatten(0, 1))
        return filtered(across, rows.T.contiguous()).view(-1, count)
