"""Elementary functions of a vector. Each keeps a NaN, so that divergence is never hidden."""

import math

from tabmixer.model.cpu.compiling import inlined
from tabmixer.model.cpu.vectors import nearest_whole, power_of_two, where_positive, zeros

_TAIL_END = 5.5
_TAIL_ROOT = (3.39614494e-6, -3.77021231e-5, -2.98252524e-5, 1.60473159e-3, -7.57651508e-4, -0.0318912047,
              -0.0914639515, 0.917004262)  # fmt: skip
"""A polynomial whose eighth power is the normal tail Q. It gives GELU within 4e-7, with no exponential or division."""
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
_COS_SERIES = tuple((-1) ** power / math.factorial(2 * power) for power in range(9, -1, -1))
_LN_2, _ROUGH_LN_2, _ROUGH_TURN = math.log(2), 355 / 512, 201 / 32
"""A rough constant has so few bits that its multiples are exact."""


@inlined
def gelu_and_slope(p):
    """GELU(p) = max(p, 0) − |p| Q(|p|)"""
    size = min(abs(p), _TAIL_END)
    root, root_slope = _TAIL_ROOT[0] * size + _TAIL_ROOT[1], zeros() + _TAIL_ROOT[0]
    for power in range(2, len(_TAIL_ROOT)):
        root, root_slope = root * size + _TAIL_ROOT[power], root_slope * size + root
    square = root * root
    fourth = square * square
    left_slope = fourth * square * root * (root + 8 * size * root_slope)
    return max(0, p) - size * (fourth * fourth), where_positive(p, 1 - left_slope, left_slope)


@inlined
def exp(x):
    x = min(87, max(-87, x))
    doublings = nearest_whole(max(x, -87) * (1 / _LN_2))
    rest, series = x - doublings * _ROUGH_LN_2 - doublings * (_LN_2 - _ROUGH_LN_2), zeros() + _EXP_SERIES[0]
    for power in range(1, len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[power]
    return series * power_of_two(doublings)


@inlined
def sigmoid(x):
    return 1 / (1 + exp(0 - x))


@inlined
def cos(x):
    turns = nearest_whole(x * (1 / math.tau))
    rest = x - turns * _ROUGH_TURN - turns * (math.tau - _ROUGH_TURN)
    square, series = min(10, rest * rest), zeros() + _COS_SERIES[0]
    for power in range(1, len(_COS_SERIES)):
        series = series * square + _COS_SERIES[power]
    return series
