import subprocess
from dataclasses import replace

import av
import microcontroller
import numpy as np
import pytest
from c_builds import GREY8, RGB565, RGB565_HIGH_BYTE, RIG, STRICT, YUYV, Build, needs, photo
from hypothesis import given
from hypothesis import strategies as st

import ommatidia as om
from ommatidia.camera.poses import pose
from ommatidia.export.quantised import Layer
from ommatidia.geometry import direction, rotation

RELEASED = {"band": False, "cells": 1, "kinds": False}
"""The FacetNet of format 1."""


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("default"), om.Eye.load("rings-441"), RIG)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("small"), om.Eye.load("rings-81"), RIG)


def test_the_default_build_agrees_with_the_model(default):
    ours, _ = default.check_agreement(photo(), least_psnr_db=70)
    assert ours.names == default.model.class_names


@pytest.mark.parametrize("level", [0, 255])
def test_flat_frames_are_answered(small, level):
    small.check_agreement(np.full((240, 320, 3), level, np.uint8), least_psnr_db=90)


def test_every_pixel_format_and_row_length_gives_the_same_answer(small):
    rgb = photo()
    most = np.array([31, 63, 31])
    short = np.rint(rgb / 255 * most).astype(np.uint16)
    words = short[..., 0] << 11 | short[..., 1] << 5 | short[..., 2]
    expected = small(np.rint(short * 255 / most).astype(np.uint8)).probabilities
    for order, pixel_format in (("<u2", RGB565), (">u2", RGB565_HIGH_BYTE)):
        ours = small(words.astype(order), pixel_format=pixel_format)
        assert np.array_equal(ours.probabilities, expected)

    padded_grey = np.pad(rgb[..., 1], [(0, 0), (0, 7)], constant_values=255)
    expected = small(rgb[..., [1, 1, 1]]).probabilities
    assert np.array_equal(small(padded_grey, pixel_format=GREY8).probabilities, expected)


def test_yuyv_is_decoded_as_opencv_does(small):
    cv2 = pytest.importorskip("cv2")
    yuyv = av.VideoFrame.from_ndarray(photo()).to_ndarray(format="yuyv422").copy()
    yuyv[100:120] = np.random.default_rng(0).integers(0, 256, (20, 320, 2)).clip([16, 0])
    expected = small(cv2.cvtColor(yuyv, cv2.COLOR_YUV2RGB_YUYV)).pixels
    ours = small(yuyv, pixel_format=YUYV).pixels
    np.testing.assert_allclose(np.sqrt(ours), np.sqrt(expected), atol=1.2 / 255)


def test_a_cortex_m7_runs_it_with_no_library_within_the_budget(default):
    needs("arm-none-eabi-gcc")
    flash, static, stack = microcontroller.cortex_m7_memory(default.folder)
    assert stack > 0
    assert 0.97 * default.export.flash_bytes < flash <= default.export.flash_bytes <= 1_000_000
    assert 0.97 * default.export.ram_bytes < static + stack <= default.export.ram_bytes <= 512_000

    needs("qemu-system-arm")
    instructions, floats = microcontroller.emulate(default.folder, photo())
    assert 30e6 < instructions["see"] + instructions["perceive"] <= 120e6
    portable = default(photo()).probabilities.ravel()
    # Fused multiplication rounds otherwise, which tips a few packed bytes.
    assert abs(floats[: portable.size] - portable).mean() < 0.002


@pytest.mark.parametrize(
    ("fields", "eye"),
    [
        (
            {
                "cells": 3,
                "class_names": tuple("abcdefghi"),
                "ground_classes": ("a", "i"),
                "thing_classes": ("b", "c"),
            },
            "rings-81",
        ),
        (
            {
                "class_names": ("floor", "rest"),
                "ground_classes": ("floor",),
                "thing_classes": (),
                "objectness": False,
                "kinds": False,
            },
            "hex-37",
        ),
        ({"size": 4, "ground_classes": ()}, "rings-25"),
        ({"size": 3, "cells": 1}, "rings-25"),
    ],
    ids=["nine classes", "no things", "no ground", "no cells"],
)
def test_other_models_agree(tmp_path, variant, fields, eye):
    size = fields.get("size", 10)
    eye, model = om.Eye.load(eye).with_size(size), variant(**fields, pitch_deg=3 / size)
    # The eye hangs over the frame's corner, so that some cells are unseen.
    build = Build(tmp_path, eye, RIG, look=(36, -26, 0), model=model)
    _, image = build.check_agreement(photo(), least_psnr_db=45)
    assert (image.coverage == 0).any()
    assert ((image.coverage > 0) & (image.coverage < 1)).any()


@pytest.mark.parametrize("facets", [400, None], ids=["even", "acute"])
def test_a_whole_fisheye_on_a_fitted_eye(tmp_path, variant, facets):
    rig, model = om.Rig.fisheye(360, 360, 220), variant()
    build = Build(tmp_path, model.eye_for(rig, facets), rig, model=model)
    assert build.export.left_out == 0
    build.check_agreement(photo(360, 360), least_psnr_db=45, lost_to_mask=0.005)


def test_a_few_facets_on_a_seam_are_left_unseen(tmp_path):
    rig, eye = om.Rig.panorama(640, 320), om.Eye.rings(4, 3)
    build = Build(tmp_path, eye, rig, look=(166, 0, 45))
    unseen = np.isnan(build(photo(640, 320)).probabilities[:, 0])
    assert 0 < build.export.left_out == unseen.sum()


def test_a_turned_eye_of_several_charts_in_a_masked_fisheye(tmp_path, variant):
    mask = np.ones((240, 320), bool)
    mask[180:, 100:160] = False
    lens = om.Rig.fisheye(320, 240, 140).cameras[0]
    rig = om.Rig((replace(lens, mask=mask, rig_from_camera=pose(rotation(10, 0, 0))),))
    eye, look = om.Eye.load("rings-1089"), (40, -10, 20)
    build = Build(tmp_path, eye, rig, look, variant(**RELEASED))
    assert len(build.model.networks[0].tables(eye)["chart_facets"]) > 1
    ours, image = build.check_agreement(photo(), least_psnr_db=55, lost_to_mask=0.001)
    assert 0.05 < np.mean(image.coverage == 0) < 0.5
    turned = eye.directions @ rotation(*look).T
    np.testing.assert_allclose(direction(*ours.bearings.T), turned, atol=1e-5)


def test_large_footprints_read_nothing_that_a_mask_hides(tmp_path):
    mask = np.ones((240, 320), bool)
    mask[100:123, 140:171] = mask[130, 150] = False
    rig = om.Rig((replace(om.Rig.pinhole(640, 480, 20).cameras[0], mask=mask),))
    white_where_hidden = np.kron(~mask, np.full((2, 2), 255)).astype(np.uint8)
    ours = Build(tmp_path, om.Eye.load("rings-25"), rig)(white_where_hidden, pixel_format=GREY8)
    assert np.isfinite(ours.objectness).sum() > 20
    assert not ours.pixels.any()


def test_names_stay_text_and_no_class_needs_a_role(tmp_path, variant):
    names = ('"}; int x; /*', "a\\", "??/", "Straße\n1 🌲", 'facetnet_ #include "layers.c"')
    made = {"start": str(tmp_path / "a.onnx"), "note": "?? *"}
    model = variant(
        class_names=names,
        made=made,
        objectness=False,
        kinds=False,
        ground_classes=(),
        thing_classes=(),
    )
    eye = om.Eye.load("hex-37")
    ours, _ = Build(tmp_path, eye, RIG, model=model).check_agreement(photo(), least_psnr_db=70)
    assert ours.names == names
    assert tmp_path.name not in (tmp_path / "net.c").read_text() + (tmp_path / "net.h").read_text()


def test_two_exports_link_into_one_program(tmp_path):
    needs("gcc")
    model, eye = om.Model.load(), om.Eye.load("rings-9")
    prefixes = [om.export_c(tmp_path / n, model, eye, RIG).prefix for n in ("3 é.c", "Rear-Eye.c")]
    assert prefixes == ["eye_3", "rear_eye"]
    (tmp_path / "main.c").write_text(
        '#include "3 é.h"\n#include "Rear-Eye.h"\n'
        "int main(void) { return eye_3_class_names[EYE_3_CLASSES - 1][0] != "
        "rear_eye_class_names[REAR_EYE_CLASSES - 1][0]; }\n"
    )
    subprocess.run(["gcc", *STRICT, *tmp_path.glob("*.c"), "-o", tmp_path / "both"], check=True)
    assert subprocess.run([tmp_path / "both"], check=False).returncode == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": ["segnet", "ceonet"]}, "takes one FacetNet"),
        ({"eye": "drosophila"}, "not Gaussian receptors"),
        (
            {"limits": {"max_flash_bytes": 400_000}},
            r"take [\d,]+ kB of flash, and the limit is 400",
        ),
        ({"limits": {"max_ram_bytes": 20_000}}, r"take [\d,]+ kB of RAM, and the limit is 20 kB"),
        ({"rig": om.Rig.prototype()}, "takes one camera"),
        ({"rig": om.Rig.pinhole(8000, 6000, 80)}, "up to 4096 pixels"),
        ({"look": (180, 0, 0)}, "no facet of rings-25 falls in"),
        ({"rig": om.Rig.panorama(640, 320), "look": (180, 0, 0)}, "the lens bends"),
        ({"name": 'a"b.c'}, "cannot #include"),
        ({"name": "net.h"}, "ends in .c"),
    ],
)
def test_what_cannot_be_built_is_refused(tmp_path, change, message):
    usual = {"name": "net.c", "models": [], "eye": "rings-25", "rig": RIG, "look": (0, 0, 0)}
    name, models, eye, rig, look, limits = (usual | {"limits": {}} | change).values()
    with pytest.raises(om.InputError, match=message):
        om.export_c(tmp_path / name, om.Model.load(*models), om.Eye.load(eye), rig, look, **limits)
    assert not list(tmp_path.iterdir())


def test_more_cells_than_an_index_holds_are_refused(tmp_path, variant):
    with pytest.raises(om.InputError, match="72,000 cells, and the C build takes up to 65,535"):
        om.export_c(tmp_path / "net.c", variant(), om.Eye.load("sphere-8000"), RIG)


def test_a_large_facetnet_is_refused(tmp_path, variant):
    with pytest.raises(om.InputError, match="too large for the C build"):
        om.export_c(tmp_path / "net.c", variant(large=True), om.Eye.load("rings-25"), RIG)


def test_only_an_exported_header_is_replaced(tmp_path):
    arguments = tmp_path / "net.c", om.Model.load(), om.Eye.load("rings-9"), RIG
    header = om.export_c(*arguments).header
    assert om.export_c(*arguments).header == header
    header.write_text("int mine;")
    with pytest.raises(om.InputError, match="not an earlier export"):
        om.export_c(*arguments)
    assert header.read_text() == "int mine;"


@given(st.integers(0, 2**32), st.integers(1, 400))
def test_rounding_keeps_each_weight_and_each_rows_sum(seed, inputs):
    weights = np.random.default_rng(seed).normal(size=(4, inputs)) * [[0], [1e-4], [1], [1e4]]
    layer = Layer.rounded(weights, np.zeros(4))
    error = layer.weights - weights / layer.steps[:, None]
    assert abs(error).max() < 1
    assert abs(error.sum(axis=1)).max() <= 0.5 + 1e-6


def test_filters_are_rounded_so_that_their_errors_cancel_on_a_photo():
    weights = np.random.default_rng(0).normal(size=(32, 48))
    windows = (photo() / 255).reshape(60, 4, 80, 12).swapaxes(1, 2).reshape(-1, 48)
    errors = [
        np.square(windows @ (layer.weights * layer.steps[:, None] - weights).T).mean()
        for layer in (
            Layer.of_square(weights, np.zeros(32), 3, 0.9),
            Layer.rounded(weights, np.zeros(32)),
        )
    ]
    assert errors[0] < errors[1]
