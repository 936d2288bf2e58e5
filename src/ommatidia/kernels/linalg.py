"""Small linear algebra inside kernels, on tuples, which need no memory."""

from collections.abc import Sequence
from typing import Any

from ommatidia.kernels.compiled import helper
from ommatidia.kernels.traced import Value


@helper
def dot3(first: Any, second: Any) -> Any:
    """Of two arrays or tuples of three. The first may hold vectors of lanes."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@helper
def matvec3(matrix: Any, vector: Any) -> Any:
    """A 3×3 array times a tuple of three."""
    x, y, z = vector
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


def times3(matrix: Sequence[Value], vector: Sequence[Value]) -> list[Value]:
    """The same inside a traced kernel, for a matrix of nine values, row by row."""
    x, y, z = vector
    return [x * matrix[at] + y * matrix[at + 1] + z * matrix[at + 2] for at in (0, 3, 6)]
