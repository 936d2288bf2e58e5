"""The eye as a PyTorch layer."""

import math
from collections.abc import Sequence
from functools import partial
from operator import index
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ommatidia.camera.rig import Rig
from ommatidia.errors import InputError
from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats, orientation
from ommatidia.sampling.batch import CompoundBatch
from ommatidia.sampling.frames import Encoding, check_srgb_range, checked_light
from ommatidia.sampling.sampler import Sampler, Sizes
from ommatidia.sampling.torch_product import SparseProduct

FrameBatches = Tensor | Sequence[Tensor | None] | None
"""One camera's batch, or a list with each camera's. `None` is a camera that dropped out."""

# In a facet pixel's or a receptor's widths: the step of the central differences, and how far a
# facet may move before they are taken anew.
_STEP, _STALE = 0.05, 1e-3


class TorchSampler(nn.Module):
    """`Sampler` for batches of tensors, on any device, with gradients.

    The geometry is worked out on the CPU for the first frames of each size, and kept on their
    device. `torch.compile` takes the layer whole, unless it learns or a call gives `look`.

    Args:
        eye: Any eye.
        rig: Any rig.
        light: `"srgb"` for encoded values, such as `frame / 255`, which are decoded to linear
            light. `"linear"` for values to average as they are: light, depth or flow. Float frames
            need one of the two. uint8 and uint16 are sRGB by default, and are scaled to 0 to 1.
        learn: Make `directions` and any `acceptance_deg` parameters. Their gradients are central
            differences of the sampler, so each step works out the geometry for seven eyes.
        look: The eye's azimuth, elevation and roll in the rig, or a 3×3 `rig_from_eye`.
        distance_m: The scene is a sphere of this radius around the eye, and not far away.
        plane_m: The scene is a plane this far in front of the first camera.
        ground_m: The scene has a level ground this far below the eye.

    Attributes:
        directions: (N, 3) the facets' axes, of any length; `None` unless the layer learns.
        acceptance_deg: (N,) the widths of Gaussian receptors, likewise.
    """

    def __init__(
        self,
        eye: Eye,
        rig: Rig,
        *,
        light: Encoding = None,
        learn: bool = False,
        look: ArrayLike = (0, 0, 0),
        distance_m: float | None = None,
        plane_m: float | None = None,
        ground_m: float | None = None,
    ) -> None:
        super().__init__()
        if learn and not eye.is_level:
            raise InputError(f"the facets of {eye.name} are not level, so they cannot be moved")
        self.rig, self.light, self._eye = rig, checked_light(light), eye
        self._new_sampler = partial(
            Sampler, rig=rig, look=look, distance_m=distance_m, plane_m=plane_m, ground_m=ground_m
        )
        self._sampler, self._shares_frame = self._new_sampler(eye), rig.shares_frame
        self._products: dict[tuple[Sizes, torch.device], SparseProduct] = {}
        self._anchor: tuple[Tensor, Tensor] | None = None
        self.directions, self.acceptance_deg = (
            nn.Parameter(torch.tensor(array).float()) if learn and array is not None else None
            for array in (eye.directions, eye.acceptance_deg)
        )

    def extra_repr(self) -> str:
        return f"{self._eye!r}, {self.rig.name!r}, light={self.light!r}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_products": {}}

    @property
    def eye(self) -> Eye:
        """The eye as it is now, with whatever the layer has learnt."""
        if self.directions is None:
            return self._eye
        widths = None if self.acceptance_deg is None else _array(self.acceptance_deg)
        return self._eye.with_directions(_array(self.directions), widths)

    def forward(self, *frames: FrameBatches, look: Tensor | ArrayLike | None = None) -> Tensor:
        """Sample a batch.

        Args:
            frames: A (..., C, H, W) tensor for each camera, one by one or as a list, or one
                (..., cameras, C, H, W) for several. `None` is a camera that dropped out.
            look: Replaces the eye's orientation: (..., 3) azimuth, elevation and roll in degrees,
                or (..., 3, 3) `rig_from_eye`. It broadcasts over the batch, and takes no gradient.
                Each distinct one is worked out on the CPU.

        Returns:
            (..., N, S, S, C), and 0 where no camera sees. It has the frames' float type, or float32
            for integers. Nothing is clipped, and NaN spreads only to the pixels that read it.
        """
        return self._sample(frames, look)[0]

    def images(
        self, *frames: FrameBatches, look: Tensor | ArrayLike | None = None
    ) -> CompoundBatch:
        """Sample a batch, and keep the eye and what it sees with the pixels.

        Args:
            *frames: As for `forward`.
            look: As for `forward`.

        Returns:
            The batch that `Sensor`, `to_flyvis` and `BatchModel` take.
        """
        return CompoundBatch(self.eye, *self._sample(frames, look))

    def _sample(self, given: Sequence[Any], look: Any) -> tuple[Tensor, Tensor, Tensor]:
        frames = self._per_camera(given)
        present = [each for each in frames if each is not None]
        # `index` has the compiler make a graph for each size of frame.
        sizes = tuple(
            None if f is None else (index(f.shape[-1]), index(f.shape[-2])) for f in frames
        )
        first, batch = present[0], present[0].shape[:-3]
        self._check(present)
        items = [each.reshape(math.prod(batch), *each.shape[-3:]) for each in present]
        offsets = self._offsets()
        if look is None or not len(items[0]):
            self._prepare(sizes, first.device)
            parts = self._read(self._products[sizes, first.device], items, offsets)
        else:
            optics = self._sampler.optics(sizes)
            turns, which = np.unique(_rotations(look, batch), axis=0, return_inverse=True)
            groups = []
            for number, turn in enumerate(turns):
                chosen = [each[np.flatnonzero(which == number)] for each in items]
                groups.append(
                    self._read(SparseProduct(optics, turn, first.device), chosen, offsets)
                )
            order = which.argsort(kind="stable").argsort()
            parts = tuple(torch.cat(each)[order] for each in zip(*groups, strict=True))
        pixels, valid, coverage = (each.reshape(*batch, *each.shape[1:]) for each in parts)
        dtype = first.dtype if first.is_floating_point() else torch.float32
        return pixels.to(dtype), valid, coverage.to(dtype)

    def _per_camera(self, given: Sequence[Any]) -> Sequence[Tensor | None]:
        frames = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
        for frame in frames:
            if frame is not None and not (isinstance(frame, Tensor) and frame.ndim >= 3):
                shape = tuple(np.shape(frame))
                raise InputError(f"frames are (..., C, H, W) tensors, not {type(frame)} {shape}")
        cameras = len(self.rig.cameras)
        if all(each is None for each in frames):
            raise InputError("no camera gave a frame")
        if len(frames) == 1 and self._shares_frame:
            return [frames[0]] * cameras
        if len(frames) == 1 and cameras > 1 and frames[0].shape[-4:-3] == (cameras,):
            return frames[0].unbind(-4)
        if len(frames) != cameras:
            raise InputError(
                f"the rig has {cameras} camera(s), but got {len(frames)} tensor(s); give one for "
                "each, or one of (..., cameras, C, H, W)"
            )
        return frames

    def _check(self, frames: Sequence[Tensor]) -> None:
        # The values of later batches are not looked at, since a GPU would have to be waited for.
        is_first = not torch.compiler.is_compiling() and not self._products
        for frame in frames:
            if frame.shape[:-2] != frames[0].shape[:-2] or frame.dtype != frames[0].dtype:
                raise InputError("every camera needs the same batch, channels and type")
            if frame.shape[-1] <= 4 < frame.shape[-3] and self.rig.cameras[0].lens.width > 4:
                raise InputError(
                    f"frames of {tuple(frame.shape)} have their channels last; give "
                    "frames.movedim(-1, -3)"
                )
            if not frame.is_floating_point():
                if frame.dtype not in (torch.uint8, torch.uint16):
                    raise InputError(f"frames are floats, uint8 or uint16, not {frame.dtype}")
            elif self.light is None:
                raise InputError(
                    'say what float frames hold: light="srgb" for encoded values, such as '
                    'frame / 255, or light="linear" for linear light, depth or flow'
                )
            elif self.light == "srgb" and is_first and frame.numel() and not frame.is_meta:
                check_srgb_range(*map(float, frame.detach().aminmax()))

    @torch.compiler.assume_constant_result
    def _prepare(self, sizes: Sizes, device: torch.device) -> None:
        """The compiler runs this as it traces, and leaves it out of the graph."""
        if (sizes, device) not in self._products:
            with torch.inference_mode(False):
                product = SparseProduct(
                    self._sampler.optics(sizes), self._sampler.rig_from_eye, device
                )
            if len(self._products) == 4:
                del self._products[next(iter(self._products))]
            self._products[sizes, device] = product

    def _read(
        self, product: SparseProduct, items: Sequence[Tensor], offsets: Tensor | None
    ) -> tuple[Tensor, ...]:
        """From (B, C, H, W) of each camera to the pixels, valid and coverage of B images."""
        (count, channels, *_), valid, coverage = items[0].shape, product.valid, product.coverage
        if count:
            pixels = product(items, self.light == "linear")
        else:
            pixels = coverage.new_zeros(0, *valid.shape, channels)
        if offsets is not None:
            eyes = len(valid) // len(offsets), len(offsets)
            pixels, valid = pixels.unflatten(1, eyes), valid.unflatten(0, eyes)
            # A pixel that a step takes out of view has no slope.
            slopes = (pixels[:, 1::2] - pixels[:, 2::2]) * (valid[1::2] & valid[2::2])[..., None]
            moved = torch.einsum("bknrcl,nk->bnrcl", slopes, offsets.to(slopes) / (2 * _STEP))
            pixels = (pixels[:, 0] + moved) * valid[0, ..., None]
            valid, coverage = valid[0], coverage[: len(offsets)]
        return pixels, valid.expand(count, *valid.shape), coverage.expand(count, -1)

    def _offsets(self) -> Tensor | None:
        """(N, 2 or 3) how far each facet is from where the sampler has it, in its own widths.

        That is to the right, down and, for a receptor, wider. The sampler of a layer that learns
        holds the eye, and then the eye a step forth and a step back along each of these.
        """
        if self.directions is None:
            return None
        state = nn.functional.normalize(self.directions.double(), dim=1)
        if self.acceptance_deg is not None:
            state = torch.cat([state, self.acceptance_deg.double()[:, None]], dim=1)
        if self._anchor is not None:
            anchor, scales = (each.to(state.device) for each in self._anchor)
            offsets = torch.einsum("nki,ni->nk", scales, state - anchor)
            if offsets.abs().max() < _STALE and (state - anchor)[:, :3].abs().max() < 0.01:
                return offsets
        eye = self.eye
        # (N, k, 3 or 4) one width along each of these ways.
        ways = np.zeros((len(eye), state.shape[1] - 1, state.shape[1]))
        ways[:, :2, :3] = np.stack([eye.step_x, eye.step_y], axis=1)
        ways[:, 2:, 3:] = eye.pitches_deg[:, None, None]
        steps = [sign * _STEP * way for way in ways.swapaxes(0, 1) for sign in (1, -1)]
        moved = (_array(state) + np.array([0 * steps[0], *steps])).reshape(-1, state.shape[1])
        copies = eye.subset(np.arange(len(moved)) % len(eye))
        widths = None if self.acceptance_deg is None else moved[:, 3]
        self._sampler = self._new_sampler(copies.with_directions(moved[:, :3], widths))
        self._products.clear()
        with torch.inference_mode(False):
            scales = ways / np.square(ways).sum(axis=2, keepdims=True)
            self._anchor = torch.tensor(_array(state)), torch.tensor(scales)
        return self._offsets()


def _array(values: Tensor) -> Floats:
    return values.detach().cpu().double().numpy()


def _rotations(look: Any, batch: Sequence[int]) -> Floats:
    """(B, 3, 3) an orientation for each item."""
    if isinstance(look, Tensor) and look.requires_grad:
        raise InputError("look takes no gradient; detach it")
    given = _array(look) if isinstance(look, Tensor) else np.asarray(look, np.float64)
    are_matrices = given.shape[-2:] == (3, 3) and np.allclose(
        given @ given.mT, np.eye(3), atol=0.01
    )
    each = (3, 3) if are_matrices else (3,)
    try:
        if given.shape[-1:] != (3,):
            raise ValueError
        looks = np.broadcast_to(given, (*batch, *each))
    except ValueError:
        raise InputError(
            f"a batch of {tuple(batch)} takes a look of (..., 3) angles or (..., 3, 3) rotations "
            f"that broadcasts over it, not {given.shape}"
        ) from None
    return np.array([orientation(one) for one in looks.reshape(-1, *each)])
