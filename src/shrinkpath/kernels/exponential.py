"""exp and log in a form that vectorises. Without AVX-512, NumPy takes one number at a time."""

import math

import numpy as np

from shrinkpath.kernels.compile import Vector, inlined, kernel

_LOG_2 = math.log(2)
# Beyond ± this, exp is infinite or is flushed to zero.
_EXP_RANGE = 710.0
# A double is 2^(its exponent field − _BIAS), and that field starts at this bit.
_BIAS = 1023
_EXPONENT_BIT = 52
# Taylor's series, highest power first: of exp(r) for |r| ≤ log(2)/2, and of atanh(s)/s in s² for |s| ≤ 0.172.
# The first term that each leaves out is below 1e-17.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14, -1, -1))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(11, -1, -1))
_HALFWAY = math.sqrt(2) - 1


@inlined
def _polynomial(terms: tuple[float, ...], x: float) -> float:
    """Horner's rule on three interleaved parts, so that the processor need not wait for each product."""
    cube = x * x * x
    high, middle, low = terms[0], terms[1], terms[2]
    for k in range(3, len(terms), 3):
        high = high * cube + terms[k]
        middle = middle * cube + terms[k + 1]
        low = low * cube + terms[k + 2]
    return (high * x + middle) * x + low


@inlined
def exp_of(x: float) -> float:
    """2^k exp(r), where x = k log 2 + r."""
    if x > _EXP_RANGE:
        x = _EXP_RANGE
    if x < -_EXP_RANGE:
        x = -_EXP_RANGE
    k = np.rint(x * (1 / _LOG_2))
    r = x - k * _LOG_2
    series = _polynomial(_EXP_SERIES, r)
    # Adding 2⁵² leaves a whole number in the lowest bits. A NaN takes the second branch, and lives on in the series.
    field = np.float64((k if k > -_BIAS else -_BIAS) + (_BIAS + 2.0**_EXPONENT_BIT)).view(np.int64)
    return series * np.int64(field << _EXPONENT_BIT).view(np.float64)


@inlined
def log1p_of(x: float) -> float:
    """For x from 0 to 1. It is 2 atanh(x / (x + 2)), and a large 1 + x is first halved."""
    is_large = x > _HALFWAY
    s = (x - 1 if is_large else x) / (x + 3 if is_large else x + 2)
    return 2 * s * _polynomial(_ATANH_SERIES, s * s) + (_LOG_2 if is_large else 0.0)


@inlined
def log_of(x: float) -> float:
    """For a finite x of at least 1."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits >> _EXPONENT_BIT) - _BIAS
    mantissa = np.int64(bits - (exponent << _EXPONENT_BIT)).view(np.float64)
    return np.int32(exponent) * _LOG_2 + log1p_of(mantissa - 1)


@kernel
def _exponentiate(values: Vector) -> None:
    for i in range(values.size):
        values[i] = exp_of(values[i])


def exp(values: np.ndarray) -> np.ndarray:
    """np.exp to within the rounding error of its argument. May overwrite `values`."""
    values = np.ascontiguousarray(values, np.float64)
    _exponentiate(values.reshape(-1))
    return values
