"""FacetNet on one eye, as a list of steps for the kernel.

The steps come in jobs, each on a few facets or cells that stay in the processor's nearest cache.
The jobs of one stage do not depend on one another, so threads can share them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ommatidia.perception.architecture import Shape
from ommatidia.perception.integer import kernel
from ommatidia.perception.integer.kernel import GROUP, HARDSWISH, LINEAR, RELU, TILE, Step
from ommatidia.perception.integer.layers import Arena, Layers, aligned, padded

FACETS_A_JOB = 30
_VALUES_A_JOB = 10_000


class Map(NamedTuple):
    """Rows of `columns` channels among the kernel's floats."""

    place: int
    columns: int
    stride: int
    spread: int = 1
    """A row's groups of 16 channels start this many times 16 values apart."""

    def at(self, row: Any) -> Any:
        return self.place + row * self.stride

    def after(self, rows: int) -> "Map":
        return self._replace(place=self.at(rows))


class Mixing(NamedTuple):
    """Where a weighted sum finds the (rows, terms) places that it adds, and their weights."""

    table: int
    weights: int
    terms: int


class Program:
    """The steps and the memory for `count` facets on a chart of this height and width.

    Facets take slots, those that see first. Before a run, whatever depends on which facets see is
    to be written at `slots`, `unseen`, `to_chart`, `to_facets` and `shares`.
    """

    def __init__(
        self, layers: Layers, size: int, count: int, chart: tuple[int, int], threads: int
    ) -> None:
        self._layers, self._size, self._chart = layers, size, chart
        self._fine = "fine.blend" in layers
        self._code = layers["from_code"].columns
        self._detail = layers["fine.from_filters"].columns if self._fine else 0
        self._floats, self._tables, self._own = (
            Arena(np.float32),
            Arena(np.int32),
            Arena(np.float32),
        )
        self._steps: list[Step] = []
        self._jobs: list[tuple[int, int, int]] = []
        self._stage = self._wholes = 0
        self._floats.add(layers.floats)
        widest = max(max(each.columns, padded(each.terms)) for each in layers.values())
        self._zeros = Map(self._floats.reserve(widest), widest, 0)
        self._ones = self._floats.add(np.ones(max(widest, chart[0] * chart[1])))

        self.slot_count = slots = padded(count, FACETS_A_JOB)
        self.slots = self._tables.reserve(slots)
        """The table of each slot's facet."""
        self.unseen = self._map(slots, self._code)
        """What a facet's code gains by being partly unseen."""
        self.codes = self._map(slots, layers["encoder.to_cell"].columns)
        self.to_chart, self.to_facets = self._mixing(self._cells(1), 4), self._mixing(slots, 4)
        self.shares: dict[int, int] = {}
        """How much each square of this many cells a side counts in the gates."""
        self._from_code = self._map(slots, self._code)
        self._from_filters = self._map(slots, layers.windows * self._detail)
        self.powers = self._map(slots, layers["answers"].columns)
        self._encode()
        self.around = self._context()
        """The map that `to_facets` reads."""
        self._answer()

        self.own_floats = self._own.size
        self.floats, self.tables = (
            self._floats.array(threads * self._own.size),
            self._tables.array(),
        )
        self.wholes = aligned(threads * padded(self._wholes, 32), np.int16).reshape(threads, -1)
        self.steps = np.array(self._steps, np.int32)
        firsts, stages, self._first_slots = np.array(self._jobs).T
        self._all_jobs = np.stack([firsts, np.r_[firsts[1:], len(self.steps)], stages], axis=1)
        del self._steps, self._jobs, self._floats, self._tables

    def jobs(self, seen: int) -> NDArray[np.int64]:
        """The kernel's jobs when only the first `seen` slots matter."""
        jobs = self._all_jobs[self._first_slots < seen].astype(np.int64)
        jobs[:, 2] = jobs[:, 2].searchsorted(jobs[:, 2])
        return jobs

    def _encode(self) -> None:
        layers, count, values = self._layers, FACETS_A_JOB, 3 * self._size**2
        run, length = 3 * layers.window, layers["filters"].terms
        copies = [
            (3 * ((y * layers.stride + row) * self._size + x * layers.stride) + at, start + at)
            for y, x in np.ndindex((3, 3) if layers.windows > 1 else (1, 1))
            for row in range(layers.window)
            for start in [(3 * y + x) * length + row * run]
            for at in range(0, run, GROUP)
        ]
        toned, stride = padded(count * layers.windows * length + GROUP), layers.windows * length
        self._wholes = toned + count * max(values, GROUP) + GROUP
        windows = Step(kernel.WINDOWS, count, max(values, GROUP), 0, values, len(copies))
        windows = windows._replace(
            weights=self._tables.add(copies), target=toned, target_stride=stride
        )
        filters = layers["filters"].columns
        filtered = self._scratch(count, layers.windows * filters)
        codes = self._scratch(count, self._code)
        each_window = count * layers.windows
        for slot in self._facet_jobs():
            self._steps.append(windows._replace(source=self.slots + slot))
            self._multiply("filters", each_window, length, _split(filtered, filters), RELU)
            self._quantise(filtered, count)
            if self._fine:
                kept = _split(self._from_filters.after(slot), self._detail)
                self._multiply("fine.from_filters", each_window, filters, kept)
            self._multiply(
                "encoder.dense", count, filtered.columns, codes, RELU, self.unseen.after(slot)
            )
            self._quantise(codes, count)
            self._multiply("encoder.to_cell", count, self._code, self.codes.after(slot))
            self._multiply("from_code", count, self._code, self._from_code.after(slot))

    def _context(self) -> Map:
        chart, side = self._map(self._cells(1), self.codes.columns), 1
        for row, rows in self._cell_jobs(self._cells(1), 4 * chart.columns):
            self._mix(self.to_chart, row, rows, chart.after(row))
        dimensions = self._layers.dimensions
        blocks = dimensions.blocks
        # All blocks share their wide maps, which then stay in the cache.
        sides = np.cumprod([1, *(shape.stride for shape in blocks.values())]).tolist()
        widths = [self._layers[f"{name}.filter"].columns for name in blocks]
        inputs = [
            *zip(sides, widths, strict=False),
            (1, self._code),
            (2, self._layers["smooth"].columns),
        ]
        self._planes = {
            each: self._new_planes(each, max(width for at, width in inputs if at == each))
            for each in set(sides)
        }
        outputs = [*zip(sides[1:], widths, strict=True), (1, self._code)]
        wide = self._floats.reserve(max(padded(self._cells(at), TILE) * n for at, n in outputs))
        maps = {}
        for name, shape in blocks.items():
            chart = maps[name] = self._block(name, shape, chart, side, wide)
            side *= shape.stride
        near = list(maps.values())[: len(dimensions.near)]

        far = self._doubled(self._pointwise("from_far", chart, 4), 4)
        self._pointwise("from_near", near[-1], 2, RELU, far, target=self._planes[2])
        around = self._pointwise("from_context", self._filter("smooth", 2, 1, wide, RELU), 2)
        if not self._fine:
            return around
        doubled = self._doubled(around, 2, Map(wide, self._code, self._code))
        sharp = near[dimensions.sharp - 1]
        self._pointwise("fine.from_first", sharp, 1, LINEAR, doubled, target=self._planes[1])
        return self._filter("fine.blend", 1, 1, wide, LINEAR)

    def _block(self, name: str, shape: Shape, given: Map, side: int, wide: int) -> Map:
        activation = HARDSWISH if shape.hardswish else RELU
        self._pointwise(f"{name}.expand", given, side, activation, target=self._planes[side])
        filtered = self._filter(f"{name}.filter", side, shape.stride, wide, activation)
        side *= shape.stride
        gate = self._gate(name, filtered, side) if shape.squeezed else None
        addend = given if shape.stride == 1 and shape.inputs == shape.outputs else None
        return self._pointwise(f"{name}.project", filtered, side, LINEAR, addend, gate)

    def _gate(self, name: str, filtered: Map, side: int) -> int:
        cells, squeeze, excite = self._cells(side), f"{name}.squeeze", f"{name}.excite"
        if side not in self.shares:
            self.shares[side] = self._floats.reserve(cells)
        parts = [*self._cell_jobs(cells, filtered.columns // 4, start=False)]
        sums, table = self._map(len(parts), filtered.columns), self._rows_of(filtered, cells)
        self._stage += 1
        for part, (row, rows) in enumerate(parts):
            self._job()
            self._mix(Mixing(table + row, self.shares[side] + row, rows), 0, 1, sums.after(part))
        self._stage += 1
        self._job()
        means, summary = (
            self._map(1, each) for each in (sums.columns, self._layers[squeeze].columns)
        )
        self._mix(Mixing(self._rows_of(sums, len(parts)), self._ones, len(parts)), 0, 1, means)
        self._quantise(means, 1)
        # With no stride, the other rows of the tile are this row again.
        self._multiply(squeeze, 1, 0, summary._replace(stride=0), RELU)
        self._quantise(summary, 1)
        self._multiply(excite, 1, 0, means._replace(stride=0), kernel.UNIT)
        return means.place

    def _answer(self) -> None:
        count, details = FACETS_A_JOB, self._from_filters.columns
        both = self._scratch(count, details + self._code)
        facets = Map(both.place + details, self._code, both.stride)
        for slot in self._facet_jobs():
            self._mix(self.to_facets, slot, count, facets, RELU, self._from_code.after(slot))
            if self._fine:
                self._quantise(facets, count)
                self._multiply(
                    "fine.from_facet", count, self._code, both, RELU, self._from_filters.after(slot)
                )
            self._quantise(both, count)
            self._multiply(
                "answers", count, both.columns, self.powers.after(slot), kernel.EXPONENTIAL
            )

    # Stages over a whole map, which has one cell for `side` × `side` of the chart.

    def _pointwise(
        self,
        name: str,
        source: Map,
        side: int,
        activation: int = LINEAR,
        addend: Map | None = None,
        gate: int | None = None,
        target: Map | None = None,
    ) -> Map:
        target = target or self._map(self._cells(side), self._layers[name].columns)
        addend, width = addend or self._zeros, max(source.columns, self._layers[name].columns)
        for row, rows in self._cell_jobs(self._cells(side), width):
            self._quantise(source.after(row), rows, gate)
            self._multiply(
                name, rows, source.columns, target.after(row), activation, addend.after(row)
            )
        return target

    def _filter(self, name: str, side: int, stride: int, place: int, activation: int) -> Map:
        """From the planes of this side, to rows at `place`."""
        layer, (height, width) = self._layers[name], (each // side for each in self._chart)
        source, target = self._planes[side], Map(place, layer.columns, layer.columns)
        reach, cells = round(layer.terms**0.5) // 2, self._cells(side * stride)
        places = source.at(np.arange(height * width, dtype=np.int32).reshape(height, width))
        places = np.pad(places, reach, constant_values=source.at(-1))
        taps = np.lib.stride_tricks.sliding_window_view(places, (2 * reach + 1,) * 2)
        taps = np.resize(taps[::stride, ::stride], (padded(cells, TILE), layer.terms))
        table = self._tables.add(taps.reshape(-1, TILE, layer.terms).swapaxes(1, 2))
        for row, rows in self._cell_jobs(cells, layer.columns // 2):
            step = Step(kernel.FILTER, rows, source=table + row * layer.terms, **layer._asdict())
            self._finish(step._replace(source_stride=source.spread), target.after(row), activation)
        return target

    def _doubled(self, source: Map, side: int, target: Map | None = None) -> Map:
        height, width = (each // side for each in self._chart)
        places = source.at(np.arange(height * width)).reshape(height, width)
        mixing = Mixing(self._tables.add(places.repeat(2, 0).repeat(2, 1)), self._ones, 1)
        target = target or self._map(4 * places.size, source.columns)
        for row, rows in self._cell_jobs(4 * places.size, source.columns):
            self._mix(mixing, row, rows, target.after(row))
        return target

    # Single steps.

    def _quantise(self, source: Map, rows: int, gate: int | None = None) -> None:
        self._wholes = max(self._wholes, padded(rows, TILE) * source.columns)
        step = Step(kernel.QUANTISE, rows, source.columns, source.place, source.stride)
        self._steps.append(step._replace(weights=self._ones if gate is None else gate))

    def _multiply(
        self,
        name: str,
        rows: int,
        stride: int,
        target: Map,
        activation: int = LINEAR,
        addend: Map | None = None,
    ) -> None:
        step = Step(kernel.MULTIPLY, rows, source_stride=stride, **self._layers[name]._asdict())
        self._finish(step, target, activation, addend)

    def _mix(
        self,
        mixing: Mixing,
        row: int,
        rows: int,
        target: Map,
        activation: int = LINEAR,
        addend: Map | None = None,
    ) -> None:
        table, weights = (each + row * mixing.terms for each in mixing[:2])
        step = Step(kernel.MIX, rows, target.columns, table, 0, mixing.terms, weights)
        self._finish(step, target, activation, addend)

    def _finish(self, step: Step, target: Map, activation: int, addend: Map | None = None) -> None:
        addend = addend or self._zeros
        ending = addend.place, addend.stride, activation, target.place, *target[2:]
        self._steps.append(Step._make((*step[: -len(ending)], *ending)))

    # Jobs and memory.

    def _job(self, first_slot: int = -1) -> None:
        self._jobs.append((len(self._steps), self._stage, first_slot))

    def _facet_jobs(self) -> Iterator[int]:
        self._stage += 1
        for slot in range(0, self.slot_count, FACETS_A_JOB):
            self._job(slot)
            yield slot

    def _cell_jobs(self, cells: int, width: int, start: bool = True) -> Iterator[tuple[int, int]]:
        """The first row and the row count of each job of a new stage, over rows this wide."""
        self._stage += start
        rows = padded(-(-cells // -(-cells * width // _VALUES_A_JOB)), TILE)
        for row in range(0, cells, rows):
            if start:
                self._job()
            yield row, min(rows, cells - row)

    def _cells(self, side: int) -> int:
        return self._chart[0] * self._chart[1] // side**2

    def _map(self, rows: int, channels: int) -> Map:
        columns = padded(channels)
        return Map(self._floats.reserve(padded(rows, TILE) * columns), columns, columns)

    def _new_planes(self, side: int, columns: int) -> Map:
        """A map for filters to read: each group of channels is a plane, after one cell of zeros."""
        spread = (1 + padded(self._cells(side), TILE)) | 1  # Odd, to use all of the cache's sets.
        return Map(self._floats.reserve(spread * columns) + GROUP, columns, GROUP, spread)

    def _scratch(self, rows: int, columns: int) -> Map:
        """A map that each thread has for itself."""
        self._own.reserve(rows * columns)
        return Map(-self._own.size, columns, columns)

    def _mixing(self, rows: int, terms: int) -> Mixing:
        return Mixing(self._tables.reserve(rows * terms), self._floats.reserve(rows * terms), terms)

    def _rows_of(self, source: Map, rows: int) -> int:
        return self._tables.add(source.at(np.arange(rows)))


def _split(wide: Map, columns: int) -> Map:
    """The same values in shorter rows."""
    return Map(wide.place, columns, columns)
