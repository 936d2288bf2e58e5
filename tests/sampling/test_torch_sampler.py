"""The PyTorch layer against `Sampler`, and its gradients against closed forms."""

import copy
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from pages import PHOTO, blocks

import ommatidia as om
from ommatidia.geometry import bearing_deg, rotation
from ommatidia.rooms.room import Room

torch = pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
SQUARES, GAUSSIANS = om.Eye.sphere(150, size=3), om.Eye.sphere(150, acceptance_deg=14)
FLY, PINHOLE = om.Eye.load("flyvis"), om.Rig.pinhole(32, 24, 90)
# Odd sizes leave part of a block at the edges. The large ones are reduced before they are read.
RIGS = {
    "pinhole": (om.Rig.pinhole(61, 45, 100), None),
    "large pinhole": (om.Rig.pinhole(333, 251, 70), None),
    "fisheye": (om.Rig.fisheye(50, 50, 190), None),
    "large fisheye": (om.Rig.fisheye(301, 301, 190), None),
    "panorama": (om.Rig.panorama(90, 45), None),
    "large panorama": (om.Rig.panorama(602, 301), None),
    "cube": (om.Rig.cube(33), None),
    "six cameras": (om.Rig.prototype(), (120, 160)),
}


def noise(rig, shape=None, batch=(2,)):
    lens, random = rig.cameras[0].lens, np.random.default_rng(0)
    shape = (*batch, len(rig), 3, *(shape or (lens.height, lens.width)))
    return torch.tensor(random.integers(0, 256, shape, np.uint8))


def sampled(sampler, item, **options):
    return sampler(list(item.movedim(-3, -1).numpy()), **options)


def assert_same(batch, index, image):
    np.testing.assert_allclose(batch.pixels[index].detach(), image.pixels, atol=1e-4)
    np.testing.assert_array_equal(batch.valid[index], image.valid)
    np.testing.assert_allclose(batch.coverage[index], image.coverage, atol=1e-6)


@pytest.mark.parametrize("eye", [SQUARES, GAUSSIANS], ids=["squares", "gaussians"])
@pytest.mark.parametrize("name", RIGS)
def test_it_equals_the_sampler_on_noise(name, eye):
    rig, shape = RIGS[name]
    frames, look = noise(rig, shape), (20, -10, 5)
    batch = om.TorchSampler(eye, rig, look=look).images(frames.unbind(1))
    assert batch.valid.any()
    assert_same(batch, 1, sampled(om.Sampler(eye, rig, look=look), frames[1]))


@pytest.mark.parametrize(
    ("eye", "scene"),
    [
        (om.Eye.rectangular(4, 3, 8, size=4).with_lenslet(12), {}),
        (GAUSSIANS, {"ground_m": 1, "distance_m": 4}),
        (GAUSSIANS.with_radius(0.1), {"plane_m": 0.5}),
    ],
    ids=["diffraction", "ground", "plane"],
)
def test_it_equals_the_sampler_behind_lenslets_and_in_near_scenes(eye, scene):
    frames = noise(PINHOLE)
    batch = om.TorchSampler(eye, PINHOLE, **scene).images(frames[:, 0])
    assert_same(batch, 0, sampled(om.Sampler(eye, PINHOLE, **scene), frames[0]))


def test_cameras_may_be_stacked_dropped_or_share_a_frame():
    cube, twins = om.Rig.cube(16), om.Rig.dual_fisheye(64, 32, 190)
    layer, frames = om.TorchSampler(GAUSSIANS, cube), noise(cube)
    assert torch.equal(layer(frames), layer(*frames.unbind(1)))
    five = [None, *frames[0, 1:].movedim(1, -1).numpy()]
    assert_same(layer.images(None, *frames[0, 1:]), (), om.Sampler(GAUSSIANS, cube)(five))
    frame = noise(twins)[0, :1]
    image = sampled(om.Sampler(GAUSSIANS, twins), frame)
    assert_same(om.TorchSampler(GAUSSIANS, twins).images(frame), 0, image)


@pytest.mark.parametrize("batch", [(), (0,), (2, 3), (400,)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_batch_channels_and_float_type(batch, dtype):
    values = (torch.arange(np.prod(batch) * 5).reshape(*batch, 5) % 17 - 8).to(dtype)
    layer = om.TorchSampler(SQUARES, om.Rig.panorama(32, 16), light="linear").to(dtype)
    facets = layer(values[..., None, None].expand(*batch, 5, 16, 32))
    torch.testing.assert_close(
        facets, values[..., None, None, None, :].expand(*batch, 150, 3, 3, 5), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("light", ["linear", "srgb"])
@pytest.mark.parametrize("is_last", [False, True], ids=["channels first", "channels last"])
@pytest.mark.parametrize(("name", "count"), [("pinhole", 16), ("fisheye", 35), ("cube", 17)])
def test_many_small_frames_give_what_each_does_alone(name, count, is_last, light):
    rig = RIGS[name][0]
    values = noise(rig, batch=(count,))
    values = values.movedim(2, -1).contiguous().movedim(-1, 2) if is_last else values
    for eye in (SQUARES, GAUSSIANS):
        layer, sampler = (each(eye, rig, light=light) for each in (om.TorchSampler, om.Sampler))
        assert_same(layer.images(values.unbind(1)), -1, sampled(sampler, values[-1]))
        for frames in (values, values / 160 - 0.1):  # Past black and white.
            alone = torch.stack([layer(each) for each in frames.split(1)])[:, 0]
            torch.testing.assert_close(layer(frames), alone)


def test_it_runs_where_the_frames_are():
    frames = torch.empty(2, 3, 24, 32, device="meta")
    batch = om.TorchSampler(GAUSSIANS, PINHOLE, light="srgb").images(frames)
    assert {each.device.type for each in batch[1:]} == {"meta"}
    assert om.to_flyvis(om.TorchSampler(FLY, PINHOLE, light="srgb").images(frames)).is_meta


def test_srgb_is_decoded_alike_with_and_without_gradients():
    values = torch.linspace(-0.2, 1.4, 200)
    layer = om.TorchSampler(GAUSSIANS, om.Rig.panorama(32, 16), light="srgb")
    frames = values[:, None, None].expand(200, 16, 32)
    light = torch.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    for each in (frames, frames.clone().requires_grad_(), frames[:, None]):
        seen = layer(each)[..., 0, 0, 0, :].flatten()
        torch.testing.assert_close(seen, light, atol=3e-5, rtol=0)


def test_an_eye_that_looks_away_sees_nothing_and_what_is_not_scene_is_not_read():
    away = om.TorchSampler(om.Eye.load("hex-7"), PINHOLE, look=(180, 0, 0)).images(noise(PINHOLE))
    assert not away.pixels.any()
    assert not away.coverage.any()
    for name in ("fisheye", "large fisheye"):
        rig = RIGS[name][0]
        depth = torch.tensor(Room.random(0, furnished=False).render(rig, (0, -1, 0))[0].range_m)
        assert depth.isnan().any()
        assert om.TorchSampler(GAUSSIANS, rig, light="linear")(depth[None]).isfinite().all()


def test_floats_must_say_what_they_hold():
    rig, grey = om.Rig.panorama(32, 16), torch.full((3, 16, 32), 128, dtype=torch.uint8)
    for light, frames in (("srgb", grey / 255), (None, grey), ("srgb", grey[:1].to(torch.uint16))):
        frames = (frames.int() * 257).to(frames.dtype) if frames.dtype == torch.uint16 else frames
        movie = om.to_flyvis(om.TorchSampler(FLY, rig, light=light).images(frames))
        np.testing.assert_allclose(movie, np.full((1, 1, 1, 721), 128 / 255), atol=1e-5)
    for light, frames, cause in (
        (None, grey / 255, "say what float frames hold"),
        ("srgb", grey.float(), "from 0 to 1"),
        (None, grey.movedim(0, -1), "channels last"),
        (None, grey.long(), "not torch.int64"),
        (None, grey.numpy(), "tensors"),
        (None, [grey, grey], "1 camera"),
        (None, grey[..., :16], "aspect ratio"),
    ):
        with pytest.raises(om.InputError, match=cause):
            om.TorchSampler(FLY, rig, light=light)(frames)


@pytest.mark.parametrize("eye", [SQUARES, GAUSSIANS], ids=["squares", "gaussians"])
def test_each_item_may_look_its_own_way(eye):
    rig = om.Rig.panorama(64, 32)
    frames, layer, sampler = (
        noise(rig, batch=(2, 3)),
        om.TorchSampler(eye, rig),
        om.Sampler(eye, rig),
    )
    looks = np.array([[90.0, 0, 0], [-30, 20, 10], [0, -80, 0]])
    turns = torch.tensor(np.array([rotation(*each) for each in looks]))
    for look in (looks, turns.expand(2, 3, 3, 3)):
        batch = layer.images(frames[:, :, 0], look=look)
        for index in np.ndindex(2, 3):
            assert_same(batch, index, sampled(sampler, frames[index], look=looks[index[1]]))
    with pytest.raises(om.InputError, match="broadcasts"):
        layer(frames[:, :, 0], look=looks[:2])


@pytest.mark.parametrize("light", ["linear", "srgb"])
@pytest.mark.parametrize("optics", [{"size": 2, "pitch_deg": 12}, {"acceptance_deg": 70}], ids=str)
def test_gradcheck_to_the_frames_and_the_layout(optics, light):
    eye = om.Eye.sphere(4, fov_deg=60, **optics)
    layer = om.TorchSampler(eye, om.Rig.pinhole(16, 12, 80), light=light, learn=True).double()
    names = dict(layer.named_parameters())
    frames = torch.rand(1, 12, 16, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def sample(frames, *values):
        return torch.func.functional_call(layer, dict(zip(names, values, strict=True)), frames)

    assert torch.autograd.gradcheck(sample, (frames.requires_grad_(), *names.values()))


@pytest.mark.parametrize(
    ("optics", "cycles"), [({"size": 1, "pitch_deg": 3}, 4), ({"acceptance_deg": 8}, 12)], ids=str
)
def test_the_layout_s_gradients_are_those_of_a_blurred_grating(optics, cycles):
    """A square's edge is up to 0.25° from its source pixel's centre, which is 0.017 in phase."""
    eye = om.Eye.cylindrical(40, 1, 8.3, **optics)
    azimuths = (torch.arange(720) + 0.5) * torch.pi / 360 - torch.pi
    grating = torch.sin(cycles * azimuths).expand(1, 360, 720)
    layer = om.TorchSampler(eye, om.Rig.panorama(720, 360), light="linear", learn=True)
    layer(grating).sum().backward()
    phases, width = (
        cycles * np.radians(bearing_deg(eye.directions)[0]),
        cycles * np.radians(eye.pitch_deg),
    )
    blur = width**2 / (16 * np.log(2))
    contrast = np.sinc(width / 2 / np.pi) if "size" in optics else np.exp(-blur)
    rightward = eye.step_x / np.linalg.norm(eye.step_x, axis=1, keepdims=True)
    slopes = contrast * np.cos(phases)[:, None] * rightward
    np.testing.assert_allclose(layer.directions.grad / cycles, slopes, atol=0.02)
    if "size" not in optics:
        slopes = -2 * blur * contrast * np.sin(phases)
        np.testing.assert_allclose(layer.acceptance_deg.grad * 8, slopes, atol=0.02)


def test_what_was_learnt_comes_back_as_an_eye(tmp_path):
    layer, frames = om.TorchSampler(GAUSSIANS, PINHOLE, learn=True), noise(PINHOLE)
    optimiser = torch.optim.Adam(layer.parameters(), 0.01)
    for _ in range(2):
        layer(frames[:, 0]).square().sum().backward()
        optimiser.step()
    layer.eye.save(tmp_path / "learnt.toml")
    eye = om.Eye.load(tmp_path / "learnt.toml")
    assert abs(eye.directions - GAUSSIANS.directions).max() > 0.01
    assert abs(eye.acceptance_deg - 14).max() > 0.01
    fresh = om.TorchSampler(GAUSSIANS, PINHOLE, learn=True)
    fresh.load_state_dict(layer.state_dict())
    image = sampled(om.Sampler(eye, PINHOLE), frames[0])
    for each in (layer, fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_same(each.images(frames[:, 0]), 0, image)


@pytest.mark.parametrize("name", ["pinhole", "large fisheye"])
def test_the_compiler_takes_it_whole_at_any_size(name):
    rig = RIGS[name][0]
    layer = om.TorchSampler(GAUSSIANS, rig, light="srgb")
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    frames = noise(rig, batch=(16,))[:, 0] / 255
    torch.compiler.reset()
    for each in (frames, frames[:1].repeat_interleave(2, -1).repeat_interleave(2, -2)):
        torch.testing.assert_close(compiled(each), layer(each))


def test_a_large_batch_can_be_mapped_and_exported_and_loses_no_derivative():
    layer = om.TorchSampler(GAUSSIANS, PINHOLE, light="linear")
    frames = noise(PINHOLE, batch=(16,))[:, 0] / 255
    facets, program = layer(frames), torch.export.export(layer, (frames,))
    assert "ops.ommatidia" not in program.graph_module.code
    torch.testing.assert_close(program.module()(frames), facets)
    with pytest.raises(NotImplementedError, match="forward AD"):
        torch.func.jvp(layer, (frames,), (frames,))
    with pytest.warns(UserWarning, match="performance drop"):
        torch.vmap(layer)(frames.requires_grad_()[None]).sum().backward()
    torch.testing.assert_close((frames * frames.grad).sum(), facets.sum())


def test_gradients_flow_after_a_call_in_inference_mode():
    layer, frames = om.TorchSampler(GAUSSIANS, PINHOLE, light="linear"), torch.ones(1, 24, 32)
    with torch.inference_mode():
        seen = layer.images(frames).valid.sum().item()
    layer(frames.requires_grad_()).sum().backward()
    assert frames.grad.sum().item() == pytest.approx(seen)


def test_flyvis_and_the_sensor_read_a_batch_as_they_read_its_images():
    eye, frames = om.Eye.load("drosophila"), noise(PINHOLE, batch=(2, 2))
    layer, sampler = om.TorchSampler(eye, PINHOLE), om.Sampler(eye, PINHOLE)
    movie = om.to_flyvis((sampled(sampler, each) for each in frames[1]), side="left")
    batched = om.to_flyvis(layer.images(frames[:, :, 0]), side="left")
    np.testing.assert_allclose(batched[1:], movie, atol=1e-4)
    keys = {"channels": {"green": 0.7, "blue": 0.3}, "time_constant_s": 0.1, "dead": 0.2}
    ours, theirs = om.Sensor(**keys), om.Sensor(**keys)
    for step in range(2):
        batch = ours(layer.images(frames[:, step, 0]), 0.05 * step)
        assert_same(batch, 1, theirs(sampled(sampler, frames[1, step]), 0.05 * step))
    for taker in (om.to_flyvis, ours):
        with pytest.raises(om.InputError, match=r"layer\.images"):
            taker(layer(frames[0, 0]))


def test_a_batch_s_noise_has_the_right_variance_and_lets_gradients_through():
    frames = torch.full((20, 2, 16, 32), 0.25, requires_grad=True)
    batch = om.TorchSampler(FLY, om.Rig.panorama(32, 16), light="linear").images(frames)
    keys = {"photons": 400, "read_noise": 0.02, "bits": 6}
    pixels = om.Sensor(**keys)(batch).pixels
    assert pixels.var().item() == pytest.approx(0.25 / 400 + 0.02**2 + 63**-2 / 12, rel=0.03)
    assert torch.equal(pixels, om.Sensor(**keys)(batch).pixels)
    pixels.mean().backward()
    assert frames.grad.sum().item() == pytest.approx(1)


@pytest.mark.parametrize("name", ["facetnet", "ceonet"])
def test_a_model_answers_for_a_batch_in_tensors(name):
    from ommatidia.learning.bulk import BatchModel

    eye, rig = om.Eye.load("rings-441"), om.Rig.pinhole(160, 120, 60)
    frames = (noise(rig, batch=(1, 2)) / 255).requires_grad_()
    answers = BatchModel(name)(om.TorchSampler(eye, rig, light="srgb").images(frames[:, :, 0]))
    image = sampled(om.Sampler(eye, rig, light="srgb"), frames[0, 1].detach())
    expected = om.Model.load(name, exact=True)(image)
    assert np.isnan(expected.objectness).any()
    for head, values in answers.items():
        np.testing.assert_allclose(values[0, 1].detach(), getattr(expected, head), atol=3e-3)
    answers["objectness"].nansum().backward()
    assert frames.grad.isfinite().all()
    assert frames.grad.any()


def test_the_manual_s_wrapper_suits_gymnasium():
    gym = pytest.importorskip("gymnasium")

    class Camera(gym.Env):
        observation_space = gym.spaces.Box(0, 255, (24, 32, 3), np.uint8)
        action_space = gym.spaces.Discrete(1)

        def reset(self, **_):
            return np.full((24, 32, 3), 255, np.uint8)[::-1], {}

    [text] = [text for _, _, text in blocks(ROOT / "docs/pytorch.md") if "gym" in text]
    exec(text, names := {"om": om, "torch": torch})
    env = names["CompoundEye"](Camera(), FLY, 90)
    seen, _ = env.reset()
    assert len(text.splitlines()) <= 15
    assert seen in env.observation_space
    assert seen[360] == pytest.approx(1)


def test_the_example_learns_a_better_layout(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(PHOTO), str(tmp_path / "learnt.toml")])
    runpy.run_path(str(ROOT / "examples/learn_layout.py"))
    errors = [float(each) for each in re.findall(r"([\d.]+)%", capsys.readouterr().out)]
    assert errors[-1] < errors[0]
    assert len(om.Eye.load(tmp_path / "learnt.toml")) == 12


def test_a_batch_takes_a_blank_view_for_ground_no_more_than_the_model_does():
    from ommatidia.learning.bulk import BatchModel

    image = om.CompoundImage.from_pixels(om.Eye.load("rings-441"), np.full((441, 10, 10), 0.3))
    [batched], alone = BatchModel()([image]), om.Model.load(exact=True)(image)
    np.testing.assert_allclose(batched.ground_cells, alone.ground_cells, atol=1e-4)
    assert (batched.ground_cells == 0).any()
