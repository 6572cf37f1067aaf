"""A hint to the CPU, for kernels that would otherwise wait for a large graph's memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTES, _INT = ir.IntType(8).as_pointer(), ir.IntType(32)
_READ, _KEEP, _DATA = _INT(0), _INT(3), _INT(1)


@intrinsic
def prefetch(_: Any, values: Any, index: Any) -> Any:
    """Start loading values[index]. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        at = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(at, _BYTES), _READ, _KEEP, _DATA])
        return context.get_dummy_value()

    return types.none(values, index), generate
