"""FacetNet's optimiser, against PyTorch's AdamW."""

import pytest
import torch
from torch import nn

from ommatidia.learning.recipe import pace
from ommatidia.learning.training.checkpoint import Checkpoint
from ommatidia.learning.training.soap import Soap


def adamw(parameters):
    return torch.optim.AdamW(parameters, betas=(0.95, 0.99), weight_decay=0)


def descend(optimiser, loss, steps, rate=lambda step: 0.01):
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate(step)
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    return loss().item()


def test_a_vector_moves_as_under_adamw():
    ends = []
    for make in (Soap, adamw):
        vector = nn.Parameter(torch.linspace(-1, 2, 7))
        descend(make([vector]), lambda vector=vector: vector.cos().sum(), 40)
        ends.append(vector.detach())
    torch.testing.assert_close(*ends)


@pytest.mark.parametrize("shape", [(6, 12), (6, 12, 1, 1)])
def test_it_crosses_a_slanted_valley_in_under_half_of_adamws_steps(shape):
    torch.manual_seed(0)
    turn = torch.linalg.qr(torch.randn(12, 12)).Q
    mixing, wanted = turn * torch.logspace(0, -2, 12), 0.3 * torch.randn(6, 12)
    errors = []
    for make, steps in ((Soap, 400), (adamw, 800)):
        weight = nn.Parameter(torch.zeros(shape))

        def loss(weight=weight):
            return ((weight.flatten(1) - wanted) @ mixing @ torch.randn(12, 16)).square().mean()

        descend(make([weight]), loss, steps, lambda step, n=steps: 0.02 * pace(step, n))
        errors.append((weight.flatten(1) - wanted).norm() / wanted.norm())
    assert errors[0] < errors[1]


def test_gentle_weights_change_by_the_same_share_however_small_they_are():
    torch.manual_seed(0)
    start, pull = torch.randn(2, 5, 9)
    small, large, plain = (nn.Parameter(scale * start) for scale in (0.03, 0.2, 0.03))
    optimiser = Soap([small, large, plain], gentle=[small, large])
    descend(optimiser, lambda: ((small + large + plain) * pull).sum(), 1, lambda step: 3e-3)
    shares = [(w / w0 - start).norm() / start.norm() for w, w0 in ((small, 0.03), (large, 0.2))]
    assert shares[0].item() == pytest.approx(shares[1].item(), rel=0.01)
    assert (plain / 0.03 - start).norm() / start.norm() > 10 * shares[0]


def test_it_goes_on_from_a_checkpoint_of_adamws(tmp_path):
    torch.manual_seed(0)
    layer, copy, inputs = nn.Linear(4, 3), nn.Linear(4, 3), torch.randn(20, 4)
    before, after = adamw(layer.parameters()), Soap(copy.parameters())
    first = descend(before, lambda: layer(inputs).square().mean(), 10)
    checkpoint = Checkpoint(tmp_path / "model.onnx", {"recipe": 1})
    checkpoint.save(10, layer, before)
    assert checkpoint.restore(copy, after) == 10
    descend(before, lambda: layer(inputs).square().mean(), 1)
    descend(after, lambda: copy(inputs).square().mean(), 1)
    torch.testing.assert_close(copy.bias, layer.bias)
    assert descend(after, lambda: copy(inputs).square().mean(), 60) < first / 10
