import numpy as np
import pytest

from ommatidia import Eye, Rig
from ommatidia.geometry import angle_deg, bearing_deg, rotation, unit
from ommatidia.perception.charts import lay_band, lay_squares


def test_the_papers_eye_gets_one_chart_with_right_to_the_right():
    eye = Eye.load("rings-441")
    charts = lay_squares(eye, 2.7)
    assert charts.chart_facets.shape == (1, 24, 24, 4)
    nearest = eye.directions[charts.chart_facets[0, ..., 0]]
    assert nearest[12, 0, 0] < -0.45 < 0.45 < nearest[12, -1, 0]
    assert nearest[0, 12, 1] < -0.45 < 0.45 < nearest[-1, 12, 1]
    assert charts.chart_weights[0, 0, 0].sum() == 0


@pytest.mark.parametrize(
    "eye",
    [
        Eye.load("rings-441"),
        Eye.load("rings-2401"),
        Eye.load("hex-397").turned(rotation(170, 40)),
        Eye.load("rings-441").turned(rotation(0, 90)),
        Eye.load("sphere-5000"),
    ],
    ids=["rings", "wide", "behind", "at the pole", "sphere"],
)
def test_directions_pooled_onto_charts_come_back_to_their_facets(eye):
    facets, weights, cells, shares = lay_squares(eye, 2.7)
    pooled = np.einsum("...k,...kc", weights, eye.directions[facets])
    coarse = pooled[:, ::2, ::2].reshape(-1, 3)
    coarse /= np.maximum(np.linalg.norm(coarse, axis=1, keepdims=True), 1e-9)
    errors = angle_deg(np.einsum("nk,nkc->nc", shares, coarse[cells]), eye.directions)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert np.median(errors) < 0.5
    assert errors.max() < eye.spacing_deg


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    "eye",
    [
        Eye.load("rings-441"),
        Eye.load("hex-397").turned(rotation(170, 40)),
        Eye.load("rings-441").turned(rotation(0, 90)),
        Eye.fit(Rig.pinhole(640, 480, 100)),
        Eye.load("sphere-5000"),
    ],
    ids=["rings", "across the seam", "at the pole", "fitted", "sphere"],
)
def test_directions_pooled_onto_a_band_come_back_to_their_facets(eye, stride):
    facets, weights, cells, shares = lay_band(eye, 3, stride)
    pooled = np.einsum("...k,...kc", weights, eye.directions[facets])[:, ::stride, ::stride]
    pooled = unit(pooled.reshape(-1, 3) + 1e-9)
    errors = angle_deg(np.einsum("nk,nkc->nc", shares, pooled[cells]), eye.directions)
    assert len(facets) == 1
    assert np.median(errors) < 0.7
    assert np.quantile(errors, 0.99) < stride * 4


def test_a_band_is_level_and_repeats_itself_past_the_seam():
    eye = Eye.fit(Rig.panorama(2048, 1024))
    facets = lay_band(eye, 3, 1).chart_facets[0, ..., 0]
    assert facets.size < 1.6 * len(eye)
    assert np.ptp(eye.directions[facets][..., 1], axis=1)[8:-8].max() < 1e-9
    np.testing.assert_array_equal(facets[20:30, :12], facets[20:30, 120:])


def test_a_bands_rows_follow_those_of_an_acute_eye():
    eye = Eye.fit(Rig.panorama(2048, 1024), acute=True)
    facets, weights, cells, shares = lay_band(eye, 3, 1)
    pooled = unit(np.einsum("...k,...kc", weights, eye.directions[facets]).reshape(-1, 3) + 1e-9)
    errors = angle_deg(np.einsum("nk,nkc->nc", shares, pooled[cells]), eye.directions)
    assert (errors < eye.size * eye.pitches_deg / 2).all()
    elevations = bearing_deg(eye.directions)[1]
    assert facets.shape[1] <= len(np.unique(elevations.round(6)))
    assert np.isin(np.flatnonzero(abs(elevations) < 60), facets[weights > 0.3]).all()
