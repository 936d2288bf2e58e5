"""SOAP (Vyas et al., 2024): AdamW, on the axes along which each matrix's gradients vary."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY, _DECAY = 0.95, 0.99, 0.02
_WATCH_EVERY, _TURN_EVERY = 2, 30
"""The steps between looks at how the gradients vary, and between turns of the axes."""
_LONGEST, _LONGEST_IN_A_CONVOLUTION = 450, 150
"""A longer side of a matrix keeps its own axes, since turning them takes too long."""
_GENTLE = 2.5

State = dict[str, Tensor]


class Soap(torch.optim.Optimizer):
    """Its state is AdamW's, with the axes added. So it can also go on from AdamW's.

    `gentle` weights move at a rate in proportion to their own size. MobileNet's are so small that
    a rate which suits the other layers would wipe out what they learnt on ImageNet.
    """

    def __init__(self, parameters: Iterable[Tensor], gentle: Iterable[Tensor] = ()) -> None:
        super().__init__(parameters, {"lr": 0.0})
        self._gentle = set(gentle)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            rate, move = group["lr"], _move(self.state[weight], weight.grad)
            if weight.ndim > 1:
                move.add_(weight, alpha=_DECAY)
                if weight in self._gentle:
                    move *= weight.norm() * (_GENTLE / weight.numel() ** 0.5)
            weight.sub_(move, alpha=rate)


def _move(state: State, gradient: Tensor) -> Tensor:
    """The step at a rate of 1. The state's two averages are kept on its axes."""
    if not state:
        zeros = gradient.new_zeros(gradient.shape)
        state.update(step=torch.zeros(()), exp_avg=zeros, exp_avg_sq=zeros.clone())
    step, matrix = int(state["step"].add_(1)), gradient.reshape(len(gradient), -1)
    mean, square = (state[name].reshape(matrix.shape) for name in ("exp_avg", "exp_avg_sq"))
    turned = _onto_axes(state, matrix)
    mean.lerp_(turned, 1 - _MOMENTUM)
    square.lerp_(turned.square(), 1 - _MEMORY)
    size = (square / (1 - _MEMORY**step)).sqrt_().add_(1e-8).mul_(1 - _MOMENTUM**step)
    move = _off_axes(state, mean / size)

    longest = _LONGEST_IN_A_CONVOLUTION if gradient.ndim == 4 else _LONGEST
    sides = [side for side in (0, 1) if min(matrix.shape) > 1 and matrix.shape[side] <= longest]
    if sides and step % _WATCH_EVERY == 0:
        for side in sides:
            rows = matrix.T if side else matrix
            spread = state.get(f"spread_{side}", 0) * _MEMORY**_WATCH_EVERY
            state[f"spread_{side}"] = spread + rows @ rows.T
        if step % _TURN_EVERY == 0 or step in (2, 8):
            plain = _off_axes(state, mean)
            for side in sides:
                square = square.index_select(side, _turn(state, side))
            mean = _onto_axes(state, plain)
    state.update(exp_avg=mean.reshape(gradient.shape), exp_avg_sq=square.reshape(gradient.shape))
    return move.reshape(gradient.shape)


def _turn(state: State, side: int) -> Tensor:
    """One power iteration toward the spread's eigenvectors. Gives the axes' new order."""
    spread = state[f"spread_{side}"]
    axes = state.get(f"axes_{side}", torch.eye(len(spread), device=spread.device))
    pulled = spread @ axes
    order = (axes * pulled).sum(dim=0).argsort(descending=True, stable=True)
    state[f"axes_{side}"] = torch.linalg.qr((pulled + 1e-20 * axes)[:, order]).Q.contiguous()
    return order


def _onto_axes(state: State, matrix: Tensor) -> Tensor:
    matrix = state["axes_0"].T @ matrix if "axes_0" in state else matrix
    return matrix @ state["axes_1"] if "axes_1" in state else matrix


def _off_axes(state: State, matrix: Tensor) -> Tensor:
    matrix = state["axes_0"] @ matrix if "axes_0" in state else matrix
    return matrix @ state["axes_1"].T if "axes_1" in state else matrix
