"""LLVM instructions for each function of `ops`. Importing this module registers them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cordstream.compiled import ops

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, ops.LANES)
_Emit = Callable[..., Any]


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, front_end_type: Any) -> None:
        super().__init__(manager, front_end_type, _VECTOR)


register_model(Lanes)(_LanesModel)
_LANES = Lanes()
_FLOATS = types.Array(types.float32, 1, "C", readonly=True)
_BYTES = types.Array(types.uint8, 1, "C", readonly=True)


def _lowers(operation: Callable[..., Any], result: Any, *wanted: Any) -> Callable[[_Emit], None]:
    """Register `emit(builder, *arguments)`, which gets each array as a pointer to its data."""

    def register(emit: _Emit) -> None:
        def infer(context: Any) -> Any:
            def typer(a: Any, b: Any = None, c: Any = None, d: Any = None, e: Any = None) -> Any:
                pairs = zip((a, b, c, d, e), wanted, strict=False)
                fits = all(context.can_convert(given, want) for given, want in pairs)
                return result if fits else None

            return typer

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                context.make_array(given)(context, builder, value).data
                if isinstance(want, types.Array)
                else context.cast(builder, value, given, want)
                for value, given, want in zip(values, signature.args, wanted, strict=True)
            ]
            value = emit(builder, *arguments)
            if isinstance(result, types.BaseTuple):
                return context.make_tuple(builder, result, value)
            return context.get_dummy_value() if result is types.none else value

        type_callable(operation)(infer)
        lower_builtin(operation, types.VarArg(types.Any))(lower)

    return register


def _address(builder: Any, data: Any, start: Any, pointee: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), pointee.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, ops.LANES), ir.Undefined)
    zeros = ir.Constant(ir.VectorType(_INT32, ops.LANES), [0] * ops.LANES)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT32(0)), empty, zeros)


_lowers(ops.splat, _LANES, types.float32)(_broadcast)
_lowers(ops.add, _LANES, _LANES, _LANES)(lambda builder, a, b: builder.fadd(a, b))
_lowers(ops.multiply, _LANES, _LANES, _LANES)(lambda builder, a, b: builder.fmul(a, b))
_lowers(ops.popcount, types.int64, types.uint64)(lambda builder, word: builder.ctpop(word))


@_lowers(ops.load, _LANES, _FLOATS, types.int64)
def _load(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(_address(builder, data, start, _VECTOR), align=4)


@_lowers(ops.store, types.none, _FLOATS, types.int64, _LANES)
def _store(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, data, start, _VECTOR), align=4)


@_lowers(ops.minimum, _LANES, _LANES, _LANES)
def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_lowers(ops.least, types.Tuple([types.float32, types.int64]), _LANES)
def _least(builder: Any, lanes: Any) -> Any:
    name = f"llvm.vector.reduce.fmin.v{ops.LANES}f32"
    reduce = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_FLOAT, [_VECTOR]), name
    )
    value = builder.call(reduce, [lanes], fastmath=("nnan",))
    equal = builder.fcmp_ordered("==", lanes, _broadcast(builder, value))
    mask = builder.bitcast(equal, ir.IntType(ops.LANES))
    return value, builder.zext(builder.cttz(mask, cgutils.false_bit), _INT64)


@_lowers(ops.without, _LANES, _LANES, types.int32)
def _without(builder: Any, lanes: Any, lane: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(_INT32, ops.LANES), list(range(ops.LANES)))
    chosen = builder.icmp_signed("==", numbers, _broadcast(builder, lane))
    return builder.select(chosen, _broadcast(builder, _FLOAT(float("inf"))), lanes)


@_lowers(ops.word_at, types.uint64, _BYTES, types.int64)
def _word_at(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(_address(builder, data, start, _INT64), align=1)


@_lowers(ops.copy_bytes, types.none, _BYTES, types.int64, _BYTES, types.int64, types.int64)
def _copy_bytes(builder: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> None:
    cgutils.raw_memcpy(builder, builder.gep(target, [to]), builder.gep(source, [start]), size, 1)


@_lowers(ops.prefetch, types.none, types.Array(types.int64, 1, "C"), types.int64)
def _prefetch(builder: Any, data: Any, index: Any) -> None:
    address = _address(builder, data, index, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(prefetch, [address, _INT32(1), _INT32(3), _INT32(1)])  # to write, keep, data
