"""LLVM instructions for each function of `ops`. Importing this module registers them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cordstream.compiled import ops

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_Emit = Callable[..., Any]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, count: int) -> None:
        super().__init__(name=f"Vector({item}, {count})")
        self.item, self.count = item, count


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.item).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.count))


register_model(Vector)(_VectorModel)
_LANES, _LANES_IR = Vector(types.float32, ops.LANES), ir.VectorType(_FLOAT, ops.LANES)
_SLOTS, _SLOTS_IR = Vector(types.uint64, ops.SLOTS), ir.VectorType(_INT64, ops.SLOTS)
_WORDS, _FLOATS, _BYTES = types.int64[::1], types.float32[::1], types.uint8[::1]


def _fits(context: Any, given: Any, wanted: Any) -> bool:
    """An array may have any shape, and integers of either sign."""
    if isinstance(wanted, types.Array) and isinstance(given, types.Array):
        alike = given.dtype == wanted.dtype or {given.dtype, wanted.dtype} == {
            types.int64,
            types.uint64,
        }
        return bool(alike and given.layout == "C")
    return bool(context.can_convert(given, wanted))


def _check_bounds(context: Any, builder: Any, array: Any, start: Any, count: Any) -> None:
    """Raise IndexError unless the array has `count` items from `start`."""
    start, count = (_INT64(n) if isinstance(n, int) else n for n in (start, count))
    past_the_end = builder.add(array.nitems, _INT64(1))
    for place in (start, count, builder.add(start, count)):
        cgutils.do_boundscheck(context, builder, place, past_the_end)


def _lowers(
    operation: Callable[..., Any],
    result: Any,
    *wanted: Any,
    touches: Callable[..., Sequence[tuple[Any, Any, Any]]] = lambda *_: (),
) -> Callable[[_Emit], None]:
    """Register `emit(builder, *arguments)`, which gets each array as a pointer to its data.

    `touches(*arguments)` lists each array that it reads or writes, with the start and the count.
    """

    def register(emit: _Emit) -> None:
        def infer(context: Any) -> Any:
            def typer(a: Any, b: Any = None, c: Any = None, d: Any = None, e: Any = None) -> Any:
                pairs = zip((a, b, c, d, e), wanted, strict=False)
                return result if all(_fits(context, *pair) for pair in pairs) else None

            return typer

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                context.make_array(given)(context, builder, value)
                if isinstance(want, types.Array)
                else context.cast(builder, value, given, want)
                for value, given, want in zip(values, signature.args, wanted, strict=True)
            ]
            for span in touches(*arguments) if context.enable_boundscheck else ():
                _check_bounds(context, builder, *span)
            pointers = [
                argument.data if isinstance(want, types.Array) else argument
                for argument, want in zip(arguments, wanted, strict=True)
            ]
            value = emit(builder, *pointers)
            if isinstance(result, types.BaseTuple):
                return context.make_tuple(builder, result, value)
            return context.get_dummy_value() if result is types.none else value

        type_callable(operation)(infer)
        lower_builtin(operation, types.VarArg(types.Any))(lower)

    return register


def _address(builder: Any, data: Any, start: Any, pointee: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), pointee.as_pointer())


def _broadcast(builder: Any, value: Any, count: int = ops.LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    zeros = ir.Constant(ir.VectorType(_INT32, count), [0] * count)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT32(0)), empty, zeros)


def _numbers(count: int) -> Any:
    return ir.Constant(ir.VectorType(_INT32, count), list(range(count)))


def _intrinsic(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **flags)


def _lower_operator(operation: Callable[..., Any], instructions: dict[Vector, str]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return a if a in instructions and (b == a or isinstance(b, types.Number)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector, other), (a, b) = signature.args, values
        if other != vector:
            b = _broadcast(builder, context.cast(builder, b, other, vector.item), vector.count)
        return getattr(builder, instructions[vector])(a, b)

    type_callable(operation)(lambda _context: typer)
    lower_builtin(operation, Vector, types.Any)(lower)


_lower_operator(operator.add, {_LANES: "fadd", _SLOTS: "add"})
_lower_operator(operator.mul, {_LANES: "fmul", _SLOTS: "mul"})
_lower_operator(operator.sub, {_SLOTS: "sub"})
_lower_operator(operator.xor, {_SLOTS: "xor"})
_lower_operator(operator.or_, {_SLOTS: "or_"})
_lower_operator(operator.rshift, {_SLOTS: "lshr"})
_lowers(ops.splat, _LANES, types.float32)(_broadcast)
_lowers(ops.popcount, types.int64, types.uint64)(lambda builder, word: builder.ctpop(word))


def _lanes_at(array: Any, start: Any, *_: Any) -> list[tuple[Any, Any, int]]:
    return [(array, start, ops.LANES)]


def _first_slots(array: Any, *_: Any) -> list[tuple[Any, int, int]]:
    return [(array, 0, ops.SLOTS)]


def _both_spans(target: Any, to: Any, source: Any, start: Any, size: Any) -> list[Any]:
    return [(target, to, size), (source, start, size)]


@_lowers(ops.load, _LANES, _FLOATS, types.int64, touches=_lanes_at)
def _load(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(_address(builder, data, start, _LANES_IR), align=4)


@_lowers(ops.store, types.none, _FLOATS, types.int64, _LANES, touches=_lanes_at)
def _store(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, data, start, _LANES_IR), align=4)


@_lowers(ops.minimum, _LANES, _LANES, _LANES)
def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_lowers(ops.least, types.Tuple([types.float32, types.int64]), _LANES)
def _least(builder: Any, lanes: Any) -> Any:
    name = f"vector.reduce.fmin.v{ops.LANES}f32"
    value = _intrinsic(builder, name, _FLOAT, lanes, fastmath=("nnan",))
    equal = builder.fcmp_ordered("==", lanes, _broadcast(builder, value))
    mask = builder.bitcast(equal, ir.IntType(ops.LANES))
    return value, builder.zext(builder.cttz(mask, cgutils.false_bit), _INT64)


@_lowers(ops.without, _LANES, _LANES, types.int32)
def _without(builder: Any, lanes: Any, lane: Any) -> Any:
    chosen = builder.icmp_signed("==", _numbers(ops.LANES), _broadcast(builder, lane))
    return builder.select(chosen, _broadcast(builder, _FLOAT(float("inf"))), lanes)


@_lowers(ops.load_slots, _SLOTS, _WORDS, touches=_first_slots)
def _load_slots(builder: Any, data: Any) -> Any:
    return builder.load(builder.bitcast(data, _SLOTS_IR.as_pointer()), align=8)


@_lowers(ops.store_slots, types.none, _WORDS, _SLOTS, touches=_first_slots)
def _store_slots(builder: Any, data: Any, slots: Any) -> None:
    builder.store(slots, builder.bitcast(data, _SLOTS_IR.as_pointer()), align=8)


@_lowers(ops.popcounts, _SLOTS, _SLOTS)
def _popcounts(builder: Any, slots: Any) -> Any:
    return _intrinsic(builder, f"ctpop.v{ops.SLOTS}i64", _SLOTS_IR, slots)


@_lowers(ops.sum_slots, types.int64, _SLOTS)
def _sum_slots(builder: Any, slots: Any) -> Any:
    return _intrinsic(builder, f"vector.reduce.add.v{ops.SLOTS}i64", _INT64, slots)


@_lowers(ops.least_slot, types.int64, _SLOTS, types.int32)
def _least_slot(builder: Any, slots: Any, used: Any) -> Any:
    numbers = _numbers(ops.SLOTS)
    step, last, used = (
        _broadcast(builder, value, ops.SLOTS)
        for value in (_INT32(ops.SLOTS), _INT32(2**31 - 1), used)
    )
    keys = builder.add(builder.mul(builder.trunc(slots, numbers.type), step), numbers)
    keys = builder.select(builder.icmp_signed("<", numbers, used), keys, last)
    least = _intrinsic(builder, f"vector.reduce.umin.v{ops.SLOTS}i32", _INT32, keys)
    return builder.zext(least, _INT64)


@_lowers(ops.word_at, types.uint64, _BYTES, types.int64, touches=lambda data, at: [(data, at, 8)])
def _word_at(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(_address(builder, data, start, _INT64), align=1)


@_lowers(
    ops.copy_bytes,
    types.none,
    _BYTES,
    types.int64,
    _BYTES,
    types.int64,
    types.int64,
    touches=_both_spans,
)
def _copy_bytes(builder: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> None:
    cgutils.raw_memcpy(builder, builder.gep(target, [to]), builder.gep(source, [start]), size, 1)


@_lowers(ops.prefetch, types.none, _WORDS, types.int64)
def _prefetch(builder: Any, data: Any, index: Any) -> None:
    address = _address(builder, data, index, ir.IntType(8))
    hints = _INT32(1), _INT32(3), _INT32(1)  # to write, keep, data
    _intrinsic(builder, "prefetch.p0", ir.VoidType(), address, *hints)
