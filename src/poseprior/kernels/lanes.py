"""A numba type for sixteen float32 numbers that are computed on at once.

Kernels that weigh sixteen hypotheses side by side use it so that they read as scalar code and
still compile to whole vector instructions: on loops this short, the compiler's own vectoriser
spends more time on its checks than on arithmetic. Arithmetic works between two such values, or
one and a plain number. An array of them is a C-ordered float32 array whose last axis has
``WIDTH`` entries.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes = Any
"""In annotations: a value of the vector type, which exists only inside kernels."""

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FAST = ("fast",)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("poseprior.lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

    return lower


def _function(typer: Callable[..., Any], lower: Callable[..., Any]) -> Callable[..., Any]:
    """Return a name that kernels can call, given its result type and its code."""

    def function(*arguments: Any) -> Any:
        raise TypeError("lanes exist only inside kernels")

    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=_FAST)


def _if_less(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b, flags=_FAST), yes, no)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = _FLOATS(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = builder.fadd(builder.fmul(total, x, flags=_FAST), _FLOATS(coefficient), flags=_FAST)
    return total


def _exp(builder: Any, x: Any) -> Any:
    # The floor keeps products of a few results clear of subnormal numbers, which are slow.
    x = _call(builder, "maxnum", x, _FLOATS(-30.0))
    power = builder.fmul(x, _FLOATS(1 / math.log(2)))
    whole = _call(builder, "rint", power)
    series = [math.log(2) ** n / math.factorial(n) for n in range(6)]
    fraction = _polynomial(builder, builder.fsub(power, whole), series)
    exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))
    return builder.bitcast(builder.add(builder.bitcast(fraction, _INTEGERS), exponent), _FLOATS)


def _log(builder: Any, x: Any) -> Any:
    # x = 2^whole * rest, with rest within a factor of sqrt(2) of 1.
    bits = builder.bitcast(x, _INTEGERS)
    whole = builder.ashr(builder.sub(bits, _INTEGERS(0x3F3504F3)), _INTEGERS(23))
    rest = builder.bitcast(builder.sub(bits, builder.shl(whole, _INTEGERS(23))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(rest, _FLOATS(1.0)), builder.fadd(rest, _FLOATS(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2.0, 2 / 3, 2 / 5])
    scaled = builder.fmul(builder.sitofp(whole, _FLOATS), _FLOATS(math.log(2)))
    return builder.fadd(scaled, builder.fmul(ratio, series))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        for step in (8, 4, 2, 1):
            turned = builder.shuffle_vector(x, x, _INTEGERS([n ^ step for n in range(WIDTH)]))
            x = combine(builder, x, turned)
        return builder.extract_element(x, ir.IntType(32)(0))

    return _function(lambda x: types.float32, _lowering(emit))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, types.BaseTuple):
        pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
        indices = [context.cast(builder, *pair, types.intp) for pair in pairs]
    else:
        indices = [context.cast(builder, values[1], index_kind, types.intp)]
    indices.append(context.get_constant(types.intp, 0))
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


def _holds_lanes(array: Any, index: Any) -> bool:
    axes = len(index) if isinstance(index, types.BaseTuple) else 1
    return bool(array.dtype == types.float32 and array.layout == "C" and array.ndim == axes + 1)


def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=4)


def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = _as_vector(context, builder, values[2], signature.args[2])
    builder.store(vector, _address(context, builder, signature, values), align=4)
    return context.get_dummy_value()


def _arithmetic(keys: tuple[Any, Any], instruction: str) -> None:
    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))
    for key in keys:
        type_callable(key)(lambda context: lambda a, b: _LANES if _LANES in (a, b) else None)
        for kinds in ((_LanesType,) * 2, (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(key, *kinds)(lower)


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")
_arithmetic((operator.truediv, operator.itruediv), "fdiv")

load = _function(lambda array, index: _LANES if _holds_lanes(array, index) else None, _lower_load)
"""``load(array, index)``: the lanes at an index of all but the last axis."""

store = _function(
    lambda array, index, value: types.none if _holds_lanes(array, index) else None, _lower_store
)
"""``store(array, index, value)``: the reverse of ``load``."""

spread = _function(lambda x: _LANES, _lowering(lambda builder, x: x))
"""``spread(number)``: the same number in every lane."""

if_less = _function(lambda a, b, yes, no: _LANES, _lowering(_if_less))
"""``if_less(a, b, yes, no)``: ``yes`` in the lanes where ``a < b``, and ``no`` in the others."""

exp = _function(lambda x: _LANES, _lowering(_exp))
"""``exp(x)`` to five digits, for x up to 80; anything below -30 counts as -30."""

log = _function(lambda x: _LANES, _lowering(_log))
"""``log(x)`` to five digits, for positive x."""

sqrt = _function(lambda x: _LANES, _lowering(lambda builder, x: _call(builder, "sqrt", x)))
greater = _function(lambda a, b: _LANES, _lowering(lambda b, x, y: _call(b, "maxnum", x, y)))
lesser = _function(lambda a, b: _LANES, _lowering(lambda b, x, y: _call(b, "minnum", x, y)))
total = _reduction(lambda builder, a, b: builder.fadd(a, b))
greatest = _reduction(lambda builder, a, b: _call(builder, "maxnum", a, b))
