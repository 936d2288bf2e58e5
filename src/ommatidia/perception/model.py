"""Trained networks that read compound images."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.camera.rig import Rig
from ommatidia.errors import InputError
from ommatidia.eye.eye import Eye
from ommatidia.files import PathLike
from ommatidia.geometry import Floats
from ommatidia.kernels.teamwork import check_threads
from ommatidia.network.integer.layers import Layers, OtherNetworkError
from ommatidia.network.integer.runner import Runner
from ommatidia.network.weights_file import has_operators_of, read_contents
from ommatidia.perception.cells import blank_unseen, level_from_rig, upright_down
from ommatidia.perception.featureless import featureless_facets
from ommatidia.perception.result import Perception
from ommatidia.perception.spec import METADATA_KEY, ModelSpec
from ommatidia.sampling.image import CompoundImage

SHIPPED = ("facetnet", "facetnet-open", "segnet", "ceonet")
MAX_BYTES = 512 * 2**20
EXPORT_KEY = "ommatidia_export"
"""The metadata of a file that holds an eye as well as a model."""
_MEAN_ROUNDING, _MOST_ROUNDING = 3e-3, 0.02
"""How far 16-bit products may move the chances of the test image."""


def model_path(name_or_path: PathLike) -> Path:
    """The file of a shipped model's name, or of a path."""
    if name_or_path in SHIPPED:
        return Path(__file__).parent / "weights" / f"{name_or_path}.onnx"
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(f"{path}: neither a shipped model ({', '.join(SHIPPED)}) nor a file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the {MAX_BYTES >> 20} MiB limit for a model")
    return path


class Network:
    """One model file, ready to run.

    A FacetNet on one band runs in our own kernel, unless `exact`. ONNX Runtime runs any other
    file in float32, and so also one whose graph was edited.
    """

    def __init__(self, name_or_path: PathLike, threads: int = 1, exact: bool = False) -> None:
        self.name, self.path = os.fspath(name_or_path), model_path(name_or_path)
        self.threads, self.exact = check_threads(threads), exact
        self._content = self.path.read_bytes()
        metadata, self.weights, self._operators = read_contents(self._content, self.name)
        if EXPORT_KEY in metadata:
            raise InputError(
                f"{self.name}: `ommatidia export` wrote this for other programs, with one eye "
                "built in; give the model that it was made from"
            )
        self.spec = ModelSpec.from_json(metadata.get(METADATA_KEY, ""), self.name)
        if exact or not (self.spec.band and self._has_our_layers):
            self._session  # noqa: B018  # A damaged file is refused at once.
        self._tables: WeakKeyDictionary[Eye, dict[str, NDArray[Any]]] = WeakKeyDictionary()
        self._runners: WeakKeyDictionary[Eye, Runner] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.name, self.threads, self.exact)

    @cached_property
    def is_facetnet(self) -> bool:
        """Whether the file computes what `spec.graph` declares, so that its weights are enough.

        Exporters word one graph in many ways. So besides having the declared layers, a file that
        is not shipped must answer a test image in ONNX Runtime as the declared graph does.
        """
        if not self._has_our_layers or not self.spec.band or self.name in SHIPPED:
            return self._has_our_layers
        image = _test_image(self.spec)
        tables = self.spec.tables(image.eye)
        ours, seen = self._runner(tables)(image.pixels, image.coverage), image.coverage > 0
        for head, theirs in self._in_float(image, tables).items():
            if theirs.shape != ours[head].shape:
                return False
            errors = abs(theirs - ours[head]).compress(seen, int(head == "cells"))
            if not (errors.mean() < _MEAN_ROUNDING and errors.max() < _MOST_ROUNDING):
                return False
        return True

    @cached_property
    def _has_our_layers(self) -> bool:
        is_ours = self.spec.has_charts and has_operators_of(self.spec.graph, self._operators)
        return is_ours and self._layers is not None

    @cached_property
    def _layers(self) -> Layers | None:
        with suppress(OtherNetworkError):
            return Layers(self.spec.graph, self.weights)
        return None

    @cached_property
    def _session(self) -> Any:
        from ommatidia.network.runtime import open_session

        return open_session(self._content, self.threads, self.name)

    def _runner(self, tables: dict[str, NDArray[Any]]) -> Runner:
        assert self._layers is not None
        things = [name in self.spec.thing_classes for name in self.spec.class_names]
        return Runner(self._layers, things, tables, self.threads)

    def _in_float(
        self, image: CompoundImage, tables: dict[str, NDArray[Any]]
    ) -> dict[str, NDArray[np.float32]]:
        seen = {"pixels": image.pixels, "valid": image.valid, "coverage": image.coverage} | tables
        feed = {each.name: seen[each.name] for each in self._session.get_inputs()}
        return dict(zip(self.spec.heads, self._session.run(self.spec.heads, feed), strict=True))

    def tables(self, eye: Eye) -> dict[str, NDArray[Any]]:
        """The eye's tables, made once. Refuses an eye that the network was not made for."""
        if eye not in self._tables:
            if reason := self.spec.misfit(eye):
                raise InputError(
                    f"{self.name} was not made for the eye {eye.name}: {reason}. "
                    + _remedy(self.spec.network, eye)
                )
            self._tables[eye] = self.spec.tables(eye)
        return self._tables[eye]

    def __call__(self, image: CompoundImage) -> dict[str, NDArray[np.float32]]:
        return answers_from(self.spec, image, self.outputs(image))

    def outputs(self, image: CompoundImage) -> dict[str, NDArray[np.float32]]:
        """The graph's own outputs. Those of a blind facet mean nothing."""
        eye = image.eye
        if self.exact or not (self.spec.band and self.is_facetnet):
            return self._in_float(image, self.tables(eye))
        if eye not in self._runners:
            self._runners[eye] = self._runner(self.tables(eye))
        outputs = self._runners[eye](image.pixels, image.coverage)
        return {head: outputs[head] for head in self.spec.heads}


class Model:
    """One network or several. Each head comes from the first network that has it.

    `Model.load` makes one. The shipped models take pixels of about 0.3° in facets about 3°
    apart, and up to 3.5 times either. An eye of up to 10,000 facets may be as fine as it likes,
    and is then read as through a long lens. A larger eye goes down to 0.4 times those angles,
    which is about `sphere-30000`. Facets may be no closer than 0.4 times the usual for their
    pitch.

    Args:
        networks: The opened model files, in order of preference.
    """

    def __init__(self, networks: Sequence[Network]) -> None:
        with_classes = [each for each in networks if each.spec.class_names][:1]
        with_objectness = [each for each in networks if each.spec.objectness][:1]
        for each in networks:
            if each not in with_classes + with_objectness:
                raise InputError(f"{each.name} would go unused: an earlier model has all its heads")
        self.networks = tuple(networks)
        self.name = " + ".join(each.name for each in networks)
        self.class_names = with_classes[0].spec.class_names if with_classes else None

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @classmethod
    def load(cls, *names_or_paths: PathLike, threads: int = 1, exact: bool = False) -> Self:
        """Load one network or several.

        A model file is ONNX and holds no eye. Its inputs are the pixels, their validity, and index
        tables that are made for the eye at hand. It clips the light at white and takes its square
        root. Its metadata entry `ommatidia` holds the format version, S, the pitch, the classes and
        their roles, the heads and the training recipe. A FacetNet of format 1 has no cells or
        kinds, and runs on the square charts that it learnt on. A file from `export_onnx` is
        refused.

        Args:
            *names_or_paths: `facetnet` (the default), `facetnet-open`, `segnet`, `ceonet`, or
                files that `ommatidia train` wrote.
            threads: How many cores share each image.
            exact: Run FacetNet in float32 throughout, which takes several times as long.

        Returns:
            A model in which each head comes from the first network that has it.
        """
        return cls([Network(each, threads, exact) for each in names_or_paths or SHIPPED[:1]])

    def with_at_least(self, threads: int, exact: bool) -> Self:
        """This model on at least so many threads, and in float32 if it is or should be `exact`."""
        return type(self)(
            [Network(n.name, max(n.threads, threads), n.exact or exact) for n in self.networks]
        )

    def eye_for(
        self, rig: Rig | Sequence[Rig], facets: int | None = None, look: ArrayLike = (0, 0, 0)
    ) -> Eye:
        """Make the eye that gives this model the whole view.

        Args:
            rig: The cameras, or several rigs that the eye must all cover.
            facets: About how many to have.
            look: The sampler's.

        Returns:
            `Eye.fit` with the model's own facets, and for FacetNet with an acute zone. A model that
            needs rings gets as many as cover the view.
        """
        specs = [each.spec for each in self.networks]
        return max(specs, key=lambda spec: spec.needs_grid).eye_for(rig, facets, look)

    def check(self, eye: Eye) -> None:
        """Raise `InputError`, with the command that would train one, if not made for this eye."""
        for network in self.networks:
            network.tables(eye)

    def __call__(
        self, image: CompoundImage, *, height_m: float | None = None, down: ArrayLike | None = None
    ) -> Perception:
        """Find what a compound image shows.

        Args:
            image: Of an eye that `check` accepts.
            height_m: The eye's height above the ground. It gives ranges.
            down: The direction of gravity in the rig's frame. Without it the rig is level, or lies
                on its side or upside down if the eye is rolled that way in it.

        Returns:
            The answers for this image alone.
        """
        heads: dict[str, NDArray[np.float32]] = {}
        for network in self.networks:
            heads = network(image) | heads
        level = (
            _upright(np.asarray(image.rig_from_eye, float).tobytes())
            if down is None
            else level_from_rig(down)
        )
        if (ground := heads.get("ground_cells")) is not None:
            blank = featureless_facets(image, level @ image.rig_from_eye)
            if blank.size:
                ground[blank] *= 0
        return Perception(
            image,
            self.class_names,
            heads.get("probabilities"),
            heads.get("objectness"),
            heads.get("ground_cells"),
            heads.get("thing_cells"),
            heads.get("kinds"),
            height_m,
            level.copy(),
        )


def _test_image(spec: ModelSpec) -> CompoundImage:
    """Textured patches of many colours, on a small eye of which one side is blind."""
    eye = Eye.rings(6, min(max(spec.spacing_deg, 3), 7), spec.size, spec.pitch_deg)
    random = np.random.default_rng(0)
    colours = random.random((len(eye), 1, 1, 3)) ** 2
    pixels = colours * random.uniform(0.7, 1.3, (len(eye), eye.size, eye.size, 1))
    valid = eye.rays()[..., 0] < np.quantile(eye.directions[:, 0], 0.8)
    return CompoundImage.from_pixels(eye, pixels.astype(np.float32), valid)


@lru_cache(maxsize=8)
def _upright(rig_from_eye: bytes) -> Floats:
    """`level_from_rig` where gravity is not given. It is the same frame after frame."""
    return level_from_rig(upright_down(np.frombuffer(rig_from_eye).reshape(3, 3)))


def answers_from(
    spec: ModelSpec, image: CompoundImage, heads: dict[str, NDArray[np.float32]]
) -> dict[str, NDArray[np.float32]]:
    """A network's outputs under the names of `Perception`'s fields, and NaN where it is blind."""
    cells, coverage = heads.pop("cells", None), image.coverage
    if not coverage.all():
        blind = np.flatnonzero(coverage == 0)
        for values in heads.values():
            values[blind] = np.nan
    for head, names in (("ground_cells", spec.ground_classes), ("thing_cells", spec.thing_classes)):
        if names:
            cells = np.ascontiguousarray(heads["probabilities"].T if cells is None else cells)
            cells = cells.reshape(-1, len(coverage), spec.cells, spec.cells)
            first, *others = map(spec.class_names.index, names)
            heads[head] = sum((cells[other] for other in others), cells[first].copy())
            blank_unseen(heads[head], coverage, image.valid)
    return heads


def _remedy(network: str, eye: Eye) -> str:
    default = SHIPPED[0]
    if network == "segnet" and eye.grid is None:
        network = default
    options = ["--network", network, "--eye", eye.source or "EYE.toml", "--size", str(eye.size)]
    command = shlex.join(["ommatidia", "train", "DATA", *options, "-o", "model.onnx"])
    fits = Network(default).spec.misfit(eye) is None
    return f"{f'Use {default}, or' if fits else 'To'} make a model for it: {command}"
