"""Sixteen float32 values as one Numba type.

Numba leaves vectorisation to LLVM, which will not keep a row of 40 sums in registers. These few operations
say so directly. LLVM maps them to whatever the processor has: AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from gslpy.compute.layout import LANES

intrinsic: Any = extending.intrinsic  # it removes the first argument, which no annotation can say
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(_FLOATS, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.Constant(_INTEGERS, None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Sixteen values of a C-contiguous float32 array, from a flat index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *args), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature.args[0], *args[:2]), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """One value of a C-contiguous float32 array, from a flat index, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return _splat(builder, builder.load(builder.gep(data, [args[1]])))

    return _lanes(array, types.intp), emit


@intrinsic
def fill(_: Any, value: Any) -> Any:
    return _lanes(types.float32), lambda context, builder, signature, args: _splat(builder, args[0])


def _operation(result: Any, count: int, build: Callable[..., Any]) -> Any:
    typing = result(*[_lanes] * count), lambda context, builder, signature, args: build(builder, *args)
    return intrinsic({1: lambda _, a: typing, 2: lambda _, a, b: typing, 3: lambda _, a, b, c: typing}[count])


def _fused(builder: Any, *args: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    return builder.call(builder.module.declare_intrinsic(f"llvm.fmuladd.v{LANES}f32", fnty=kind), args)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(builder: Any, values: Any) -> Any:
        for step in (8, 4, 2, 1):
            swap = ir.Constant(_INTEGERS, [lane ^ step for lane in range(LANES)])
            values = combine(builder, values, builder.shuffle_vector(values, values, swap))
        return builder.extract_element(values, ir.IntType(32)(0))

    return build


def _greater_bits(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES)), ir.IntType(64))


def _logarithm(builder: Any, values: Any) -> Any:
    """ln x = e ln 2 + 2 atanh((m - 1) / (m + 1)), for x = m 2^e with m near 1. Zero gives about -88."""

    def constant(value: float) -> Any:
        return ir.Constant(_FLOATS if isinstance(value, float) else _INTEGERS, [value] * LANES)

    bits = builder.bitcast(values, _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, constant(0x3F3504F3)), constant(23))  # the bits of sqrt(1/2)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, constant(23))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, constant(1.0)), builder.fadd(mantissa, constant(1.0)))
    square = builder.fmul(ratio, ratio)
    series = constant(2 / 9)
    for power in (7, 5, 3, 1):
        series = _fused(builder, series, square, constant(2 / power))
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), constant(0.6931471805599453))
    return _fused(builder, series, ratio, whole)


multiply_add = _operation(_lanes, 3, _fused)
larger = _operation(_lanes, 2, _larger)
smaller = _operation(_lanes, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
logarithm = _operation(_lanes, 1, _logarithm)
total = _operation(types.float32, 1, _fold(ir.IRBuilder.fadd))
largest = _operation(types.float32, 1, _fold(_larger))
greater_bits = _operation(types.int64, 2, _greater_bits)  # bit i is set where a > b in lane i


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(1))


def _arithmetic(symbol: Any, build: Callable[..., Any]) -> None:
    operation = _operation(_lanes, 2, build)

    @overload(symbol, inline="always")
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba demands the same signature as the lambda's
        return (lambda a, b: operation(a, b)) if a == b == _lanes else None


_arithmetic(operator.add, ir.IRBuilder.fadd)
_arithmetic(operator.sub, ir.IRBuilder.fsub)
_arithmetic(operator.mul, ir.IRBuilder.fmul)
_arithmetic(operator.truediv, ir.IRBuilder.fdiv)
