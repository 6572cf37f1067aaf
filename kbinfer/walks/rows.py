"""Rows of 32 floats as single values inside kernels.

LLVM keeps such a value in vector registers, whatever their width on the CPU at hand. A *table*
is a C-contiguous float32 array, read as consecutive rows. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32
Row = Any  # to mypy; inside kernels it is ROW

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_ZERO = ir.Constant(_VECTOR, [0.0] * WIDTH)
_FLAGS = ("fast",)
_CACHE_LINE = 64


class _RowType(types.Type):
    pass


ROW = _RowType("row")
register_model(_RowType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def table(rows: int) -> np.ndarray:
    """Return zeros, float32 (rows, WIDTH), that start on a cache line."""
    raw = np.zeros(rows * WIDTH * 4 + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip - _CACHE_LINE].view(np.float32).reshape(rows, WIDTH)


def _lowered(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Turn (table, index) into a pointer to that row, and any other number into a full row."""
    pending = list(zip(signature.args, values, strict=True))
    lowered = []
    while pending:
        kind, value = pending.pop(0)
        if isinstance(kind, types.Array):
            index_kind, index = pending.pop(0)
            data = context.make_array(kind)(context, builder, value).data
            index = context.cast(builder, index, index_kind, types.intp)
            value = builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index])
        elif kind != ROW:
            number = context.cast(builder, value, kind, types.float32)
            lanes = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), [0] * WIDTH)
            value = builder.insert_element(_ZERO, number, ir.IntType(32)(0))
            value = builder.shuffle_vector(value, _ZERO, lanes)
        lowered.append(value)
    return lowered


def _emit(build: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = build(builder, *_lowered(context, builder, signature, values))
        return context.get_dummy_value() if signature.return_type == types.none else result

    return generate


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=_FLAGS)


@intrinsic
def load(_: Any, rows: Any, index: Any) -> Any:
    return ROW(rows, index), _emit(lambda b, at: b.load(at, align=4))


@intrinsic
def store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    return types.none(rows, index, value), _emit(lambda b, at, x: b.store(x, at, align=4))


@intrinsic
def accumulate(_: Any, rows: Any, index: Any, value: Any) -> Any:
    def build(b: Any, at: Any, x: Any) -> None:
        b.store(b.fadd(b.load(at, align=4), x, flags=_FLAGS), at, align=4)

    return types.none(rows, index, value), _emit(build)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return ROW(number), _emit(lambda b, x: x)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def build(b: Any, x: Any, y: Any) -> Any:
        single = ir.FloatType()
        return _call(b, "llvm.vector.reduce.fadd", single, single(0), b.fmul(x, y, flags=_FLAGS))

    return types.float32(left, right), _emit(build)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return ROW(value), _emit(lambda b, x: _call(b, "llvm.sqrt", _VECTOR, x))


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return ROW(value), _emit(lambda b, x: _call(b, "llvm.fabs", _VECTOR, x))


@intrinsic
def with_sign(_: Any, value: Any, sign: Any) -> Any:
    return ROW(value, sign), _emit(lambda b, x, y: _call(b, "llvm.copysign", _VECTOR, x, y))


@intrinsic
def gated(_: Any, value: Any, gate: Any) -> Any:
    """Keep `value` where `gate` is positive, and zero the rest."""
    return ROW(value, gate), _emit(
        lambda b, x, y: b.select(b.fcmp_ordered(">", y, _ZERO), x, _ZERO)
    )


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Give a row an operator, with a row or a number on its right."""
    type_callable(symbol)(lambda _: lambda left, right: ROW if left == ROW else None)
    emit = _emit(lambda b, x, y: getattr(b, instruction)(x, y, flags=_FLAGS))
    lower_builtin(symbol, _RowType, types.Any)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
