"""Stage 2: the lanes of a cluster reduce their partials, and every one of them gets the result."""

from redfarm_compiler.frame import Frame
from redfarm_compiler.ladder import Exchange, builtin_type
from redfarm_compiler.operators.base import Operator
from redfarm_compiler.primitives import reduce_call, shuffle_value, shuffle_word
from redfarm_compiler.text import Lines, block, guarded, linear, statement
from redfarm_compiler.tiling import ceil_div
from redfarm_model.dtypes import DType
from redfarm_model.schedule import Rung
from redfarm_model.target import Target

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_PARTIAL = "partial[slot]"


def partials_per_word(operator: Operator, target: Target) -> int:
    single = len(operator.fields) == 1
    return max(target.shuffle_bits // operator.fields[0].dtype.bits, 1) if single else 1


def shuffles_per_step(frame: Frame) -> int:
    target = frame.unit.target
    words = sum(ceil_div(field.dtype.bits, target.shuffle_bits) for field in frame.operator.fields)
    return ceil_div(frame.slots.count, partials_per_word(frame.operator, target)) * words


def describe(frame: Frame, exchange: Exchange) -> str:
    cluster = exchange.cluster
    lanes = f"{cluster.size} lanes" + (f", {cluster.stride} apart," if cluster.stride > 1 else "")
    if exchange.rung is Rung.SHUFFLE:
        count = shuffles_per_step(frame)
        return f"{lanes} combine by an xor butterfly, {count} shuffle{'s' * (count > 1)} a step"
    by_builtin = exchange.rung is Rung.BUILTIN
    return f"{lanes} combine {'by a builtin' if by_builtin else 'through local memory'}"


def depth(exchange: Exchange) -> int:
    """A builtin may fold in any order."""
    size = exchange.cluster.size
    return size - 1 if exchange.rung is Rung.BUILTIN else size.bit_length() - 1


def exchange_buffer(frame: Frame) -> str:
    size = frame.constant("THREADS", frame.tiling.workgroup_size)
    return f"local {frame.state} exchange[{size}];"


def reduce_lanes(frame: Frame, exchange: Exchange) -> Lines:
    """Must stand where every thread of the work-group reaches it."""
    if exchange.rung is Rung.BUILTIN:
        return frame.each_partial([_builtin(frame, exchange)])
    cluster = exchange.cluster
    header = f"for (uint apart = {cluster.stride}; apart < {cluster.span}; apart *= 2)"
    if exchange.rung is Rung.LOCAL:
        return statement(header, _through_local_memory(frame))
    packs = frame.slots.count > 1 and partials_per_word(frame.operator, frame.unit.target) > 1
    steps = statement(header, _packed(frame) if packs else _shuffled(frame))
    return frame.unrolled(steps, depth(exchange), hot=frame.slots.count == 1)


def _builtin(frame: Frame, exchange: Exchange) -> str:
    operator, values = frame.operator, frame.scalar
    dtype, wide = operator.fields[0].dtype, builtin_type(operator)
    value = values.convert(_PARTIAL, dtype, wide)
    call = reduce_call(frame.unit, exchange, str(operator.builtin), value, wide)
    return f"{_PARTIAL} = {call if dtype is wide else values.cast(call, dtype)};"


def _shuffled(frame: Frame) -> Lines:
    operator, values = frame.operator, frame.scalar
    if len(operator.fields) == 1:
        other = shuffle_value(frame.unit, _PARTIAL, operator.fields[0].dtype, "apart")
        return frame.each_partial([operator.absorb(values, _PARTIAL, other)])
    moves = []
    for field in operator.fields:
        member = operator.member("s", field)
        moves.append(f"{member} = {shuffle_value(frame.unit, member, field.dtype, 'distance')};")
    parameters = f"{frame.state} s, uint distance"
    name = frame.unit.function(frame.state, "shuffle_state", parameters, [*moves, "return s;"])
    return frame.each_partial([operator.absorb(values, _PARTIAL, f"{name}({_PARTIAL}, apart)")])


def _packed(frame: Frame) -> Lines:
    operator, values, target = frame.operator, frame.scalar, frame.unit.target
    dtype, word = operator.fields[0].dtype, DType(f"u{target.shuffle_bits}")
    per_word, count = partials_per_word(operator, target), frame.slots.count
    words, slots = ceil_div(count, per_word), frame.constant("SLOTS", count)
    slot = linear([("w" if words > 1 else "0", per_word), ("k", 1)])
    partial, shift = f"partial[{slot}]", f"k * {dtype.bits}"

    def each_in_word(line: str) -> Lines:
        padded = [f"{slot} < {slots}"] if words > 1 and count % per_word else []
        header = f"for (int k = 0; k < {min(per_word, count)}; k++)"
        return frame.unrolled(statement(header, guarded(padded, [line])), per_word)

    other = values.from_bits(values.cast(f"word >> {shift}", dtype.unsigned), dtype)
    body = [
        f"{values.type(word)} word = 0;",
        *each_in_word(f"word |= {values.cast(values.to_bits(partial, dtype), word)} << {shift};"),
        f"word = {shuffle_word(frame.unit, 'word', 'apart')};",
        *each_in_word(operator.absorb(values, partial, other)),
    ]
    if words == 1:
        return body
    loop = block(f"for (int w = 0; w < {frame.constant('WORDS', words)}; w++)", body)
    return frame.unrolled(loop, count)


def _through_local_memory(frame: Frame) -> Lines:
    other = f"exchange[{frame.thread} ^ apart]"
    step = frame.operator.absorb(frame.scalar, _PARTIAL, other)
    body = [f"exchange[{frame.thread}] = {_PARTIAL};", BARRIER, step, BARRIER]
    return frame.each_partial(body)
