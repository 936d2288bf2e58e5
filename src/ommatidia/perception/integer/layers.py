"""FacetNet's weights, with their norms folded in, packed as the kernel reads them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.perception.architecture import encoder_window
from ommatidia.perception.integer.kernel import GROUP, LARGEST, LIMITS, RUN
from ommatidia.perception.spec import KINDS, ModelSpec
from ommatidia.perception.weights_file import Affine, Weights, affine, first_filters


class OtherNetworkError(Exception):
    """A file's weights are not those of the layers in `architecture`."""


def padded(count: int, multiple: int = GROUP) -> int:
    return -(-count // multiple) * multiple


def aligned(count: int, dtype: Any) -> NDArray[Any]:
    """Zeros that start on a line of the cache."""
    room = np.zeros(count + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:count]


class Arena:
    """One flat array, laid out piece by piece."""

    def __init__(self, dtype: Any) -> None:
        self.size, self._dtype = 0, dtype
        self._pieces: list[tuple[int, NDArray[Any]]] = []

    def reserve(self, count: int) -> int:
        """The offset of this many zeros."""
        start, self.size = self.size, self.size + padded(count, 2 * GROUP)
        return start

    def add(self, values: ArrayLike) -> int:
        flat = np.ravel(values)
        self._pieces.append((self.reserve(len(flat)), flat))
        return self._pieces[-1][0]

    def array(self, spare: int = 0) -> NDArray[Any]:
        whole = aligned(self.size + spare, self._dtype)
        for start, values in self._pieces:
            whole[start : start + len(values)] = values
        return whole


class PackedLayer(NamedTuple):
    """The fields of a `Step` that come from the weights."""

    columns: int
    terms: int
    weights: int
    bias: int
    scales: int = 0


class Layers(dict[str, PackedLayer]):
    """Every layer by name, and the two arrays that they point into.

    The layer `answers` reads a facet's features, after those of its cells if it has several. It
    gives the logits (C, K K) and then the kinds', each less their mean, which no softmax sees.
    """

    def __init__(self, spec: ModelSpec, weights: Weights) -> None:
        self._given, self.dimensions = weights, spec.dimensions
        self._floats, self._wholes = Arena(np.float32), Arena(np.int16)
        self._floats.add(LIMITS)
        self.window, self.stride = encoder_window(spec.size)
        self.windows = 1 if self.window == spec.size else 9
        _require(spec.cells**2 in (1, self.windows) and bool(spec.class_names))
        try:
            self._network(spec)
        except (LookupError, ValueError, TypeError, AttributeError):
            raise OtherNetworkError from None
        self.floats, self.wholes = self._floats.array(), self._wholes.array()
        del self._given, self._floats, self._wholes

    def _network(self, spec: ModelSpec) -> None:
        """Each layer must take as many channels as the one before gives: the kernel trusts that."""
        first = _checked(first_filters(self._given), 3 * self.window**2)
        filters = self._matrix("filters", *first)
        code = self._dense("encoder.dense", self.windows * filters)
        self.unseen = self._given["encoder.unseen"]
        _require(self.unseen.shape == (code,) and filters % GROUP == code % GROUP == 0)
        cell = channels = self._dense("encoder.to_cell", code)
        ends = {}
        for name, shape in self.dimensions.blocks.items():
            hidden = self._dense(f"{name}.expand", channels)
            self._filter(f"{name}.filter", shape.kernel, hidden)
            if shape.squeezed:
                squeezed = self._dense(f"{name}.squeeze", hidden)
                matrix, bias = self._take(f"{name}.excite", squeezed, hidden)
                # Clipped, this is a hard sigmoid.
                self._matrix(f"{name}.excite", matrix / 6, bias / 6 + 0.5)
            kept = channels if shape.inputs == shape.outputs else None
            channels = ends[name.partition(".")[0]] = self._dense(f"{name}.project", hidden, kept)
        context = self._dense("from_near", ends["near"])
        self._dense("from_far", ends["far"], context)
        self._filter("smooth", 3, context)
        self._dense("from_context", context, code)
        self._dense("from_code", code, code)
        self._head(spec, filters, code, cell)

    def _head(self, spec: ModelSpec, filters: int, code: int, cell: int) -> None:
        classes, cells = len(spec.class_names), spec.cells**2
        matrix, bias = (
            _centred(each).repeat(cells, 0) for each in self._take("classifier", code, classes)
        )
        if spec.kinds:
            kinds = self._take("kinds", code, len(KINDS))
            matrix, bias = np.vstack([matrix, _centred(kinds[0])]), np.r_[bias, _centred(kinds[1])]
        if cells > 1:
            detail = self._dense("fine.from_filters", filters)
            _require(detail % GROUP == 0)
            self._dense("fine.from_first", cell, code)
            self._filter("fine.blend", 3, code)
            self._dense("fine.from_facet", code, cells * detail)
            fine = _centred(self._take("fine.classifier", detail, classes)[0])
            own = np.einsum("cd,kj->ckjd", fine, np.eye(cells)).reshape(classes * cells, -1)
            matrix = np.hstack([np.pad(own, ((0, len(matrix) - len(own)), (0, 0))), matrix])
        self._matrix("answers", matrix, bias)

    def _take(self, name: str, terms: int, outputs: int | None = None) -> Affine:
        return _checked(affine(self._given, name), terms, outputs)

    def _dense(self, name: str, inputs: int, outputs: int | None = None) -> int:
        return self._matrix(name, *self._take(name, inputs, outputs))

    def _matrix(self, name: str, matrix: Any, bias: Any) -> int:
        """Round (outputs, inputs) weights as finely as their int32 sums allow. Gives `outputs`."""
        outputs, inputs = matrix.shape
        columns, terms = padded(outputs), padded(inputs, RUN)
        wholes, scales, biases = np.zeros((columns, terms)), np.zeros(columns), np.zeros(columns)
        sizes, room = abs(matrix), 2**31 // LARGEST - terms
        scales[:outputs] = np.maximum(sizes.max(axis=1) / 32767, sizes.sum(axis=1) / room)
        # A channel that training has let die would make denormal numbers, which are slow.
        scales = scales.clip(1e-15)
        wholes[:outputs, :inputs], biases[:outputs] = np.rint(matrix / scales[:outputs, None]), bias
        packed = wholes.astype(np.int16).reshape(-1, GROUP, terms // 2, 2).swapaxes(1, 2)
        places = self._floats.add(_flushed(biases)), self._floats.add(scales)
        self[name] = PackedLayer(columns, terms, self._wholes.add(packed), *places)
        return len(matrix)

    def _filter(self, name: str, kernel: int, channels: int) -> None:
        taps, bias = self._take(name, kernel**2, channels)
        spare = (0, -len(taps) % GROUP)
        packed = np.pad(taps, (spare, (0, 0))).reshape(-1, GROUP, taps.shape[1]).swapaxes(1, 2)
        places = (self._floats.add(_flushed(each)) for each in (packed, np.pad(bias, spare)))
        self[name] = PackedLayer(padded(len(taps)), taps.shape[1], *places)


def _require(holds: object) -> None:
    if not holds:
        raise OtherNetworkError


def _checked(layer: Affine, terms: int, outputs: int | None = None) -> Affine:
    matrix, bias = layer
    _require(matrix.shape == (outputs or len(matrix), terms) and bias.shape == matrix.shape[:1])
    _require(np.isfinite(matrix).all() and np.isfinite(bias).all())
    return layer


def _centred(values: Any) -> Any:
    return values - values.mean(axis=0)


def _flushed(values: Any) -> Any:
    return np.where(abs(values) < 1e-12, 0, values)
