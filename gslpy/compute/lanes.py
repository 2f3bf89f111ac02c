"""Sixteen float32 values as one Numba type.

Numba leaves vectorisation to LLVM, which will not keep a row of 40 sums in registers. These few operations
say so directly. LLVM maps them to whatever the processor has: AVX-512, AVX2 or NEON.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from gslpy.compute.layout import LANES, ONE

intrinsic: Any = extending.intrinsic  # it removes the first argument, which no annotation can say
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)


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
    """Sixteen values of a C-contiguous float32 array, from a flat index. Those of an int32 array keep their bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *args), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature.args[0], *args[:2]), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring those sixteen into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = builder.bitcast(_address(context, builder, signature.args[0], *args), ir.IntType(8).as_pointer())
        how = [ir.IntType(32)(value) for value in (0, 3, 1)]  # for reading, into the nearest cache, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (place, *how)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind), [place, *how])

    return types.void(array, types.intp), emit


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """The same for one value, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return _splat(builder, builder.bitcast(builder.load(builder.gep(data, [args[1]])), ir.FloatType()))

    return _lanes(array, types.intp), emit


@intrinsic
def fill(_: Any, value: Any) -> Any:
    return _lanes(types.float32), lambda context, builder, signature, args: _splat(builder, args[0])


@intrinsic
def fill_bits(_: Any, value: Any) -> Any:
    """An integer in every lane, to be moved about and stored in an int32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, builder.bitcast(args[0], ir.FloatType()))

    return _lanes(types.int32), emit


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


def _constant(value: float) -> Any:
    return ir.Constant(_FLOATS if isinstance(value, float) else _INTEGERS, [value] * LANES)


def _exponential(builder: Any, values: Any) -> Any:
    """e^x = 2^n e^r, for x = n ln 2 + r with n whole and r small. It is for x up to 88, and gives 0 below -87."""
    rounder = _constant(1.5 * 2**23)  # adding it leaves n in the lowest bits
    rounded = _fused(builder, values, _constant(1 / math.log(2)), rounder)
    whole = builder.fsub(rounded, rounder)
    rest = _fused(builder, whole, _constant(-0.693359375), values)  # ln 2 in two parts, of which this one is exact
    rest = _fused(builder, whole, _constant(0.693359375 - math.log(2)), rest)
    series = _constant(1 / 720)
    for order in range(5, -1, -1):
        series = _fused(builder, series, rest, _constant(1 / math.factorial(order)))
    bits = builder.add(
        builder.bitcast(series, _INTEGERS), builder.shl(builder.bitcast(rounded, _INTEGERS), _constant(23))
    )
    return builder.select(
        builder.fcmp_ordered(">", values, _constant(-87.0)), builder.bitcast(bits, _FLOATS), _constant(0.0)
    )


def _logarithm(builder: Any, values: Any) -> Any:
    """ln x = e ln 2 + 2 atanh((m - 1) / (m + 1)), for x = m 2^e with m near 1. Zero gives about -88."""
    bits = builder.bitcast(values, _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, _constant(0x3F3504F3)), _constant(23))  # the bits of sqrt(1/2)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _constant(23))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, _constant(1.0)), builder.fadd(mantissa, _constant(1.0)))
    square = builder.fmul(ratio, ratio)
    series = _constant(2 / 9)
    for power in (7, 5, 3, 1):
        series = _fused(builder, series, square, _constant(2 / power))
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _constant(0.6931471805599453))
    return _fused(builder, series, ratio, whole)


def _shifted(builder: Any, before: Any, values: Any) -> Any:
    return builder.shuffle_vector(before, values, ir.Constant(_INTEGERS, list(range(LANES - 1, 2 * LANES - 1))))


shifted = _operation(_lanes, 2, _shifted)  # the second's values one lane on, after the last of the first
multiply_add = _operation(_lanes, 3, _fused)
larger = _operation(_lanes, 2, _larger)
smaller = _operation(_lanes, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
logarithm = _operation(_lanes, 1, _logarithm)
exponential = _operation(_lanes, 1, _exponential)
total = _operation(types.float32, 1, _fold(ir.IRBuilder.fadd))
largest = _operation(types.float32, 1, _fold(_larger))
greater_bits = _operation(types.int64, 2, _greater_bits)  # bit i is set where a > b in lane i


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


def _add_pairs(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """LLVM knows this pattern, and makes one instruction of it where there is one."""
    wide = ir.VectorType(ir.IntType(32), 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(values, _HALVES), wide) for values in (a, b)))
    even, odd = (
        builder.shuffle_vector(products, products, ir.Constant(_INTEGERS, list(range(first, 2 * LANES, 2))))
        for first in (0, 1)
    )
    return builder.bitcast(builder.add(builder.bitcast(sums, _INTEGERS), builder.add(even, odd)), _FLOATS)


@intrinsic
def add_products(_: Any, like: Any, a: Any, b: Any, sums: Any) -> Any:
    """A step of sixteen dot products, of values from arrays `like` that: float32, or int32 that are pairs of int16."""
    step = _fused if like.dtype == types.float32 else _add_pairs
    return _lanes(like, _lanes, _lanes, _lanes), lambda context, builder, signature, args: step(builder, *args[1:])


@intrinsic
def as_products(_: Any, like: Any, sums: Any) -> Any:
    """What those steps come to, as floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if like.dtype == types.float32:
            return args[1]
        return builder.fmul(builder.sitofp(builder.bitcast(args[1], _INTEGERS), _FLOATS), _constant(1 / ONE**2))

    return _lanes(like, _lanes), emit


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
