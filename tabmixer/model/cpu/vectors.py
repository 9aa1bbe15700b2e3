"""A SIMD vector of LANES floats for Numba, which cannot keep a matrix product's sums in registers by itself.

Vectors take +, -, * and /, with each other and with numbers. Nothing here checks bounds.
"""

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
_HAS_AVX512 = "+avx512f" in _FEATURES
HAS_BF16 = "+avx512bf16" in _FEATURES
LANES, SUMS = (64, 4) if _HAS_AVX512 else (32, 2) if "+avx2" in _FEATURES else (16, 4)
"""A vector is several registers wide. SUMS vectors of sums and one of factors must fit in the processor's registers."""
_SQUARE = 16 if _HAS_AVX512 else 8
"""The side of a square that is transposed in registers."""

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INDEX, LANES)


class _Bf16(ir.Type):
    def _to_string(self):
        return "bfloat"


_REGISTER, _HALVES = ir.VectorType(_FLOAT, 16), ir.VectorType(_Bf16(), 32)


class _Vector(types.Type):
    pass


VECTOR = _Vector("Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _FLOATS)


@lower_cast(types.Number, _Vector)
def _broadcast(context, builder, from_type, to_type, number):
    number = context.cast(builder, number, from_type, types.float32)
    return _shuffle(builder, *[builder.insert_element(_FLOATS(None), number, _INDEX(0))] * 2, [0] * LANES)


def _lane_by_lane(function, emit):
    """Lets compiled code call `function` on vectors. Numbers among its arguments go to every lane."""

    @type_callable(function)
    def result_type(context):
        def typer(a, b=None, c=None):
            given = [kind for kind in (a, b, c) if kind is not None]
            return VECTOR if VECTOR in given else None

        return typer

    def lower(context, builder, signature, values):
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, value, kind, VECTOR) for value, kind in pairs))

    lower_builtin(function, _Vector, types.VarArg(types.Any))(lower)
    lower_builtin(function, types.Number, _Vector)(lower)
    return function


def _call(builder, name, result, *values):
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name.format(LANES)}"), values)


def _shuffle(builder, first, second, lanes):
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def _address(context, builder, kinds, values, pointee):
    """Of matrix[row, 0], for values that start with these two. A row's values must lie side by side."""
    assert kinds[0].dtype == types.float32, kinds[0]
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    place = [context.cast(builder, values[1], kinds[1], types.intp), cgutils.intp_t(0)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kinds[0], matrix, place), pointee.as_pointer())


def _existing_lanes(context, builder, kind, matrix):
    columns = builder.trunc(builder.extract_value(context.make_array(kind)(context, builder, matrix).shape, 1), _INDEX)
    everywhere = _shuffle(builder, *[builder.insert_element(_INDICES(None), columns, _INDEX(0))] * 2, [0] * LANES)
    return builder.icmp_signed("<", _INDICES([*range(LANES)]), everywhere)


def where_positive(test, value, otherwise):
    """`value` in the lanes where `test` is above 0 or NaN."""


def root(vector):
    """√vector"""


def nearest_whole(vector):
    """Each lane rounded."""


def power_of_two(vector):
    """For whole exponents from −126 to 127."""


def paired(first, second):
    """Each lane holds both values, rounded to bf16. Only `add_pair_products` can read it."""


def add_pair_products(sums, left, right):
    """For two `paired` vectors, or a vector and one lane of another."""


def _by_register(builder, emit, *vectors):
    """LLVM has the bf16 instructions for single registers only."""
    parts = [emit(*(_shuffle(builder, v, v, [*range(at, at + 16)]) for v in vectors)) for at in range(0, LANES, 16)]
    while len(parts) > 1:
        both = [*range(2 * parts[0].type.count)]
        parts = [_shuffle(builder, *parts[at : at + 2], both) for at in range(0, len(parts), 2)]
    return parts[0]


def _paired(builder, *vectors):
    def emit(first, second):
        halves = _call(builder, "x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, second, first)
        words = builder.bitcast(halves, ir.VectorType(ir.IntType(16), 32))
        return builder.bitcast(_shuffle(builder, words, words, [i // 2 + i % 2 * 16 for i in range(32)]), _REGISTER)

    return _by_register(builder, emit, *vectors) if HAS_BF16 else vectors[0]


def _add_pair_products(builder, *vectors):
    def emit(sums, *factors):
        halves = (builder.bitcast(factor, _HALVES) for factor in factors)
        return _call(builder, "x86.avx512bf16.dpbf16ps.512", _REGISTER, sums, *halves)

    return _by_register(builder, emit, *vectors) if HAS_BF16 else vectors[0]


def _power_of_two(builder, exponents):
    biased = builder.add(builder.fptosi(exponents, _INDICES), _INDICES([127] * LANES))
    return builder.bitcast(builder.shl(biased, _INDICES([23] * LANES)), _FLOATS)


_CONTRACT = ("contract",)
"""A product and a sum may become one instruction; nothing is reordered."""
for _operators, _method in [
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
]:
    for _operator in _operators:
        _lane_by_lane(_operator, lambda builder, a, b, method=_method: method(builder, a, b, flags=_CONTRACT))
for _function, _name in (abs, "fabs"), (root, "sqrt"), (nearest_whole, "rint"):
    _lane_by_lane(_function, lambda builder, a, name=_name: _call(builder, name + ".v{}f32", _FLOATS, a))
_lane_by_lane(power_of_two, _power_of_two)
_lane_by_lane(paired, _paired)
_lane_by_lane(add_pair_products, _add_pair_products)
# These two give their second argument where either is NaN.
_lane_by_lane(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_lane_by_lane(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_lane_by_lane(
    where_positive, lambda builder, test, a, b: builder.select(builder.fcmp_unordered(">", test, _FLOATS(None)), a, b)
)


@intrinsic
def zeros(typing):
    return VECTOR(), lambda context, builder, signature, values: _FLOATS(None)


@intrinsic
def load(typing, matrix, row):
    """matrix[row, :LANES]"""

    def emit(context, builder, signature, values):
        return builder.load(_address(context, builder, signature.args, values, _FLOATS), align=4)

    return VECTOR(matrix, row), emit


@intrinsic
def store(typing, matrix, row, vector):
    def emit(context, builder, signature, values):
        builder.store(values[2], _address(context, builder, signature.args, values, _FLOATS), align=4)

    return types.none(matrix, row, VECTOR), emit


@intrinsic
def load_some(typing, matrix, row):
    """For a matrix that may have fewer columns than LANES. The other lanes are 0."""

    def emit(context, builder, signature, values):
        address = _address(context, builder, signature.args, values, _FLOATS)
        mask = _existing_lanes(context, builder, signature.args[0], values[0])
        return _call(builder, "masked.load.v{}f32.p0", _FLOATS, address, _INDEX(4), mask, _FLOATS(None))

    return VECTOR(matrix, row), emit


@intrinsic
def store_some(typing, matrix, row, vector):
    def emit(context, builder, signature, values):
        address = _address(context, builder, signature.args, values, _FLOATS)
        mask = _existing_lanes(context, builder, signature.args[0], values[0])
        _call(builder, "masked.store.v{}f32.p0", ir.VoidType(), values[2], address, _INDEX(4), mask)

    return types.none(matrix, row, VECTOR), emit


@intrinsic
def fetch_ahead(typing, matrix, row):
    """A hint that matrix[row, :LANES] will soon be used. The row need not exist."""

    def emit(context, builder, signature, values):
        first = _address(context, builder, signature.args, values, _FLOAT)
        for line in range(0, LANES, 16):
            _call(builder, "prefetch.p0", ir.VoidType(), builder.gep(first, [_INDEX(line)]), *map(_INDEX, (0, 3, 1)))

    return types.none(matrix, row), emit


@intrinsic
def total(typing, vector):
    """The sum over the lanes."""

    def emit(context, builder, signature, values):
        (rest,) = values
        while (half := rest.type.count // 2) > 0:
            rest = builder.fadd(*(_shuffle(builder, rest, rest, [*range(at, at + half)]) for at in (0, half)))
        return builder.extract_element(rest, _INDEX(0))

    return types.float32(VECTOR), emit


@intrinsic
def transpose(typing, target, source):
    """target = source.T, for a source of up to LANES rows. A few rows beyond its last are read too."""

    def emit(context, builder, signature, values):
        def address(which, row, column):
            first = _address(context, builder, (signature.args[which], types.intp), (values[which], row), _FLOAT)
            return builder.bitcast(builder.gep(first, [column]), ir.VectorType(_FLOAT, _SQUARE).as_pointer())

        half, (start, stop, step) = _SQUARE // 2, map(cgutils.intp_t, (0, LANES, _SQUARE))
        height = builder.extract_value(context.make_array(signature.args[1])(context, builder, values[1]).shape, 0)
        zips = [[lane + side * _SQUARE for lane in range(at, at + half) for side in (0, 1)] for at in (0, half)]
        with (
            cgutils.for_range_slice(builder, start, height, step) as (top, _),
            cgutils.for_range_slice(builder, start, stop, step) as (left, _),
        ):
            rows = [builder.load(address(1, builder.add(top, top.type(i)), left), align=4) for i in range(_SQUARE)]
            # Riffling the upper rows with the lower ones, log₂(side) times over, transposes a square.
            for _ in range(half.bit_length()):
                rows = [_shuffle(builder, rows[i], rows[i + half], lanes) for i in range(half) for lanes in zips]
            for i, row in enumerate(rows):
                builder.store(row, address(0, builder.add(left, left.type(i)), top), align=4)

    return types.none(target, source), emit
