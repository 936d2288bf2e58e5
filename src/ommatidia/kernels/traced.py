"""Kernels written as Python that runs once, at compile time, and leaves vector instructions.

Inside a `traced` function, arithmetic on a `Value` emits an instruction. Python's own loops, lists
and calls unroll, so a tile of ten registers is a list comprehension; `loop` and `when` are the
loops and branches of the compiled code. Numba has almost nothing left to type, so such kernels
compile quickly. Nothing checks bounds.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INDEX = ir.IntType(32)


class _Now:
    """The function being traced. Numba compiles one at a time, under its own lock."""

    builder: Any = None
    features: Container[str] = ()


def has(feature: str) -> bool:
    """Whether the processor for which a function is being traced has this feature of LLVM's."""
    return f"+{feature}" in _Now.features


def _kind(dtype: Any, lanes: int = 1) -> Any:
    dtype = np.dtype(dtype)
    reals = {"f": ir.FloatType(), "d": ir.DoubleType()}
    one = reals.get(dtype.char, ir.IntType(8 * dtype.itemsize))
    return ir.VectorType(one, lanes) if lanes > 1 else one


def _operator(whole: str, real: str = "") -> Callable[["Value", Any], "Value"]:
    def apply(left: "Value", right: Any) -> "Value":
        operands = left.code, left.like(right).code
        if left.dtype.kind == "f":
            return Value(getattr(_Now.builder, real)(*operands, flags=["contract"]), left.dtype)
        return Value(getattr(_Now.builder, whole)(*operands), left.dtype)

    return apply


def _comparison(symbol: str) -> Callable[["Value", Any], "Value"]:
    def compare(left: "Value", right: Any) -> "Value":
        name = {"f": "fcmp_ordered", "i": "icmp_signed", "u": "icmp_unsigned"}[left.dtype.kind]
        return Value(getattr(_Now.builder, name)(symbol, left.code, left.like(right).code), bool)

    return compare


class Value:
    """A number or a vector. An operator's right side may be one number, for every lane."""

    def __init__(self, code: Any, dtype: Any) -> None:
        self._code, self.dtype = code, np.dtype(dtype)
        self.lanes: int = getattr(code.type, "count", 1)

    @property
    def code(self) -> Any:
        return self._code

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __truediv__ = _operator("sub", "fsub"), _operator("", "fdiv")
    __and__, __or__ = _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __gt__, equals = _comparison("<"), _comparison(">"), _comparison("==")

    def __rsub__(self, left: float) -> "Value":
        return self.like(left) - self

    def __rtruediv__(self, left: float) -> "Value":
        return self.like(left) / self

    def __invert__(self) -> "Value":
        return Value(_Now.builder.not_(self.code), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known yet: use `when` or `where`")

    def __getitem__(self, lanes: int | Iterable[int]) -> "Value":
        """One lane, or a vector of these lanes."""
        if isinstance(lanes, int):
            return Value(_Now.builder.extract_element(self.code, _INDEX(lanes)), self.dtype)
        return picked(self, self, lanes)

    def like(self, other: Any) -> "Value":
        """A number or a value, with this one's type and lanes."""
        if not isinstance(other, Value):
            return constant(other, self.dtype, self.lanes)
        other = other.to(self.dtype)
        if other.lanes == self.lanes:
            return other
        one = _Now.builder.insert_element(_kind(self.dtype, 2)(None), other.code, _INDEX(0))
        return Value(one, self.dtype)[[0] * self.lanes]

    def to(self, dtype: Any) -> "Value":
        """As `astype`."""
        dtype, signed = np.dtype(dtype), self.dtype.kind == "i"
        if dtype == self.dtype:
            return self
        if dtype.kind == self.dtype.kind == "f":
            name = "fptrunc" if dtype.itemsize < self.dtype.itemsize else "fpext"
        elif dtype.kind == "f":
            name = "sitofp" if signed else "uitofp"
        elif self.dtype.kind == "f":
            name = "fptosi"
        else:
            name = "trunc" if dtype.itemsize < self.dtype.itemsize else "sext" if signed else "zext"
        return Value(getattr(_Now.builder, name)(self.code, _kind(dtype, self.lanes)), dtype)

    def view(self, dtype: Any) -> "Value":
        """The same bits as another type."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Value(_Now.builder.bitcast(self.code, _kind(dtype, lanes)), dtype)


class Variable(Value):
    """A value that changes in a `loop` or under `when`."""

    def __init__(self, first: Value) -> None:
        super().__init__(first.code, first.dtype)
        self._slot = cgutils.alloca_once(_Now.builder, first.code.type)
        self.set(first)

    @property
    def code(self) -> Any:
        return _Now.builder.load(self._slot)

    def set(self, value: Any) -> None:
        _Now.builder.store(self.like(value).code, self._slot)


class Memory:
    """A C-contiguous array, from some flat offset on. `memory + offset` is a later part of it."""

    def __init__(self, pointer: Any, dtype: Any) -> None:
        self.pointer, self.dtype = pointer, np.dtype(dtype)

    def __add__(self, offset: Any) -> "Memory":
        return Memory(_Now.builder.gep(self.pointer, [_whole(offset).code]), self.dtype)

    def __getitem__(self, offset: Any) -> Value:
        """One number: any real one as a float32, and any whole one as an int64."""
        return self.load(offset, 1).to(np.float32 if self.dtype.kind == "f" else np.int64)

    def __setitem__(self, offset: Any, value: Value) -> None:
        """Store a number, or all the lanes of a vector."""
        code = value.to(self.dtype).code
        address = _Now.builder.bitcast((self + offset).pointer, code.type.as_pointer())
        _Now.builder.store(code, address, align=1)

    def load(self, offset: Any, lanes: int) -> Value:
        kind = _kind(self.dtype, lanes).as_pointer()
        address = _Now.builder.bitcast((self + offset).pointer, kind)
        return Value(_Now.builder.load(address, align=1), self.dtype)

    def gather(self, offsets: Sequence[Value]) -> Value:
        """A vector of the values at these offsets."""
        vector = _kind(self.dtype, len(offsets))(None)
        for lane, offset in enumerate(offsets):
            vector = _Now.builder.insert_element(vector, self.load(offset, 1).code, _INDEX(lane))
        return Value(vector, self.dtype)

    def columns(self, rows: Sequence[Value], width: int) -> list[Value]:
        """These rows of a table of real numbers, as a float32 vector for each column."""
        offsets = [row * width for row in rows]
        return [(self + column).gather(offsets).to(np.float32) for column in range(width)]

    def prefetch(self, offset: Any) -> None:
        """Start to bring a place into the cache. It may lie outside the array."""
        address = _Now.builder.bitcast((self + offset).pointer, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        fetch = cgutils.get_or_insert_function(_Now.builder.module, kind, "llvm.prefetch.p0")
        _Now.builder.call(fetch, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    def unless(self, condition: Value, other: "Memory") -> "Memory":
        return Memory(_Now.builder.select(condition.code, other.pointer, self.pointer), self.dtype)

    def pair(self, offset: Any, times: int = 8) -> Value:
        """Two int16 values, so many times over."""
        both = self.load(offset, 2).view(np.int32)
        return constant(0, np.int32, times).like(both).view(np.int16)


def traced(function: Callable[..., Any]) -> Any:
    """Make a function of arrays and numbers callable from `compiled` code.

    It is given each array as `Memory`, and each number as an int64 or float32 `Value`. It returns
    nothing.
    """

    @intrinsic
    def call(_typing: Any, *kinds: Any) -> Any:
        def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            triple, _, features = context.codegen().magic_tuple()
            is_arm = triple.startswith(("aarch64", "arm64"))  # Not every system lists NEON.
            _Now.builder, _Now.features = builder, features.split(",") + ["+neon"] * is_arm
            given: list[Memory | Value] = []
            for kind, code in zip(kinds, cgutils.unpack_tuple(builder, args[0]), strict=True):
                if isinstance(kind, types.Array):
                    data = context.make_array(kind)(context, builder, code).data
                    given.append(Memory(data, str(kind.dtype)))
                else:
                    plain = types.float32 if isinstance(kind, types.Float) else types.int64
                    given.append(Value(context.cast(builder, code, kind, plain), str(plain)))
            function(*given)
            return context.get_dummy_value()

        return types.void(types.StarArgTuple.from_types(kinds)), build

    call.__module__ = function.__module__  # The cache follows this to the source.
    return call


def constant(number: Any, dtype: Any = np.int64, lanes: int = 1) -> Value:
    one = np.dtype(dtype).type(number).item()
    return Value(_kind(dtype, lanes)([one] * lanes if lanes > 1 else one), dtype)


def counting(lanes: int) -> Value:
    """0, 1, 2 and so on, as float32."""
    return Value(_kind(np.float32, lanes)([*map(float, range(lanes))]), np.float32)


def local(count: int, dtype: Any = np.float32) -> Memory:
    """Room for so many numbers on the stack."""
    pointer = cgutils.alloca_once(_Now.builder, _kind(dtype), size=count)
    pointer.align = 64
    return Memory(pointer, dtype)


def _whole(number: Any) -> Value:
    return Value(number.code, number.dtype) if isinstance(number, Value) else constant(number)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """`range`, upward, as a loop of the compiled code. Its body must not `break`."""
    bounds = (_whole(each).code for each in (start, stop, step))
    with cgutils.for_range_slice(_Now.builder, *bounds) as (index, _):
        yield Value(index, np.int64)
        body_end = _Now.builder.block
    # LLVM would unroll and vectorise it again, which takes long and gains nothing.
    module = _Now.builder.module
    hints = (["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", _INDEX(1)])
    node = ir.MDValue(
        module, [module.add_metadata(hint) for hint in hints], str(len(module.metadata))
    )
    node.operands = (node, *node.operands)
    body_end.terminator.set_metadata("llvm.loop", node)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with _Now.builder.if_then(condition.code):
        yield


def _bits(conditions: Value) -> Value:
    code = _Now.builder.bitcast(conditions.code, ir.IntType(conditions.lanes))
    return Value(_Now.builder.zext(code, ir.IntType(64)), np.uint64)


def any_of(conditions: Value) -> Value:
    return _bits(conditions) > 0


def lanes_where(conditions: Value) -> Iterator[Value]:
    """A `loop` over the indices of the lanes that hold."""
    left = Variable(_bits(conditions))
    for _ in loop(0, _call("llvm.ctpop.i64", np.int64, 1, left)):
        yield _call("llvm.cttz.i64", np.int64, 1, left, Value(ir.IntType(1)(1), bool))
        left.set(left & (left - 1))


def where(condition: Value, chosen: Value, other: Any) -> Value:
    code = _Now.builder.select(condition.code, chosen.code, chosen.like(other).code)
    return Value(code, chosen.dtype)


def least(value: Value, other: Any) -> Value:
    if value.dtype.kind == "f" and value.lanes > 1 and has("neon"):
        return _lanewise("minnum", value, value.like(other))
    return where(value < other, value, other)


def most(value: Value, other: Any) -> Value:
    if value.dtype.kind == "f" and value.lanes > 1 and has("neon"):
        return _lanewise("maxnum", value, value.like(other))
    return where(value > other, value, other)


def picked(first: Value, second: Value, lanes: Iterable[int]) -> Value:
    """A vector of these lanes, counted through both vectors."""
    chosen = list(lanes)
    mask = ir.VectorType(_INDEX, len(chosen))(chosen)
    return Value(_Now.builder.shuffle_vector(first.code, second.code, mask), first.dtype)


def joined(vectors: Sequence[Value]) -> Value:
    """One, two, four or more vectors of one length, end to end."""
    if len(vectors) == 1:
        return vectors[0]
    first, second = joined(vectors[: len(vectors) // 2]), joined(vectors[len(vectors) // 2 :])
    return picked(first, second, range(2 * first.lanes))


def totals(vectors: Sequence[Value]) -> list[Value]:
    """The sum of each vector's lanes. Folding them together is quicker than each alone."""
    count, lanes = len(vectors), vectors[0].lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        even, odd = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
        vectors = [picked(*pair, even) + picked(*pair, odd) for pair in pairs]
    return [vectors[at // lanes][at % lanes] for at in range(count)]


def _call(name: str, dtype: Any, lanes: int, *values: Value) -> Value:
    codes = [each.code for each in values]
    signature = ir.FunctionType(_kind(dtype, lanes), [each.type for each in codes])
    function = cgutils.get_or_insert_function(_Now.builder.module, signature, name)
    return Value(_Now.builder.call(function, codes), dtype)


def _lanewise(name: str, *values: Value) -> Value:
    dtype, lanes = values[0].dtype, values[0].lanes
    suffix = f"v{lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return _call(f"llvm.{name}.{suffix}", dtype, lanes, *values)


def unfused(first: Value, second: Value) -> Value:
    """A product that is rounded by itself, and so the same on processors with and without FMA."""
    # Numba would let an instruction that has no flag at all be fused.
    return Value(_Now.builder.fmul(first.code, first.like(second).code, flags=["nsz"]), first.dtype)


def root(vector: Value) -> Value:
    return _lanewise("sqrt", vector)


def floor(vector: Value) -> Value:
    return _lanewise("floor", vector)


def magnitude(vector: Value) -> Value:
    return _lanewise("fabs", vector)


def saturated_sum(first: Value, second: Value) -> Value:
    return _lanewise("sadd.sat", first, second)


def rounded(vector: Value) -> Value:
    """float32 lanes within ±32767 as the nearest int16."""
    # At this size a float's last bit is worth one, so the sum's low bits are the answer.
    return (vector + 1.5 * 2**23).view(np.int32).to(np.int16)


def _native(dtype: Any, first: Value, second: Value, **names: str) -> Value | None:
    """An instruction on 16-bit lanes, from its name under each feature that has it."""
    for feature, name in names.items():
        width = {"avx512bw": 32, "avx2": 16, "neon": 8}[feature]
        if has(feature) and first.lanes >= width:
            lanes = 2 * width // np.dtype(dtype).itemsize
            pieces = (range(at, at + width) for at in range(0, first.lanes, width))
            return joined(
                [_call(f"llvm.{name}", dtype, lanes, first[p], second[p]) for p in pieces]
            )
    return None


def midway(first: Value, second: Value) -> Value:
    """The means of 16 uint16 lanes, rounded up."""
    names = {"avx2": "x86.avx2.pavg.w", "neon": "aarch64.neon.urhadd.v8i16"}
    if (means := _native(np.uint16, first, second, **names)) is not None:
        return means
    return ((first.to(np.uint32) + second + 1) >> 1).to(np.uint16)


def pair_products(first: Value, second: Value) -> Value:
    """Of 16 or 32 int16 lanes each, the int32 sums of two neighbouring products."""
    names = {"avx512bw": "x86.avx512.pmaddw.d.512", "avx2": "x86.avx2.pmadd.wd"}
    if (sums := _native(np.int32, first, second, **names)) is not None:
        return sums
    halves = (range(at, first.lanes, 2) for at in (0, 1))
    even, odd = (first[half].to(np.int32) * second[half] for half in halves)
    return even + odd


def add_pair_products(sums: Value, first: Value, second: Value) -> Value:
    """`sums + pair_products(first, second)`, in one instruction where there is VNNI."""
    if sums.lanes == 16 and has("avx512vnni"):
        pairs = first.view(np.int32), second.view(np.int32)
        return _call("llvm.x86.avx512.vpdpwssd.512", np.int32, 16, sums, *pairs)
    return sums + pair_products(first, second)


def fractions(values: Value, shares: Value) -> Value:
    """16 int16 lanes times shares of 2**15, rounded."""
    names = {"avx2": "x86.avx2.pmul.hr.sw", "neon": "aarch64.neon.sqrdmulh.v8i16"}
    if (parts := _native(np.int16, values, shares, **names)) is not None:
        return parts
    return ((values.to(np.int32) * shares + 2**14) >> 15).to(np.int16)


def add_atomically(counter: Memory, amount: int) -> Value:
    """Add to an int64 that threads share, and give what it was. It orders all other memory."""
    code = _Now.builder.atomic_rmw("add", counter.pointer, constant(amount).code, "seq_cst")
    return Value(code, np.int64)


def wait_until(counter: Memory, least_value: Value) -> None:
    """Wait, busily, until another thread has brought a shared int64 up to this value."""
    builder, wanted = _Now.builder, least_value.code
    again, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    now = builder.load_atomic(counter.pointer, "acquire", 8)
    builder.cbranch(builder.icmp_signed("<", now, wanted), again, done)
    builder.position_at_end(done)


def claimed(counter: Memory, stop: Value) -> Iterator[Value]:
    """A `loop` from 0 that threads share: each takes its next index from this int64."""
    builder = _Now.builder
    again, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(again)
    builder.position_at_end(again)
    index = add_atomically(counter, 1)
    builder.cbranch((index < stop).code, body, done)
    builder.position_at_end(body)
    yield index
    builder.branch(again)
    builder.position_at_end(done)
