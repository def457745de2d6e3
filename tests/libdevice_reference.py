"""What each libdevice function should give, by NumPy and SciPy in float64, and where to try it."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
from scipy import special


def _sinpi(x):
    whole = np.rint(x)
    return np.where(x == whole, x * 0, np.sin((x - whole) * np.pi) * (1 - 2 * (whole % 2)))


def _remainder(x, y):
    rest = np.fmod(np.abs(x), 2 * np.abs(y))
    return np.copysign(1, x) * np.where(np.isinf(y), rest, rest - np.rint(rest / np.abs(y)) * np.abs(y))


def _directed(mode):
    def divide(x, y):
        exact = x / y
        nearest = exact.astype(np.float32)
        goal = {"rz": exact * 0, "rd": -np.inf, "ru": np.inf}[mode]
        is_past = {"rz": np.abs(nearest) > np.abs(exact), "rd": nearest > exact, "ru": nearest < exact}[mode]
        return np.where(is_past, np.nextafter(nearest, np.float32(goal)), nearest).astype(np.float64)

    return divide


def _norm(*sides):
    return np.hypot.reduce(sides)


def _odd(function):
    """SciPy drops the sign of zero."""
    return lambda x: np.copysign(function(x), x)


def _bessel(function):
    return lambda x: function(np.clip(x, -200, 200))


class Case(NamedTuple):
    exact: object
    spans: tuple = (10,)
    """For each argument, the range in which the function does the most: a bound, or a pair of them."""
    limit: float = np.inf
    """Of the finite arguments for which its accuracy is stated."""
    least_unit_at: float = 0
    """For negative arguments, errors in smaller results count in the units of this one."""


CASES = {
    "exp": Case(np.exp, (104,)),
    "exp2": Case(np.exp2, (150,)),
    "exp10": Case(lambda x: 10**x, (46,)),
    "expm1": Case(np.expm1, (3,)),
    **{name: Case(getattr(np, name), ((0, 4),)) for name in ("log", "log2", "log10", "sqrt")},
    "log1p": Case(np.log1p, ((-1, 4),)),
    "logb": Case(lambda x: np.floor(np.log2(np.abs(x)))),
    "rsqrt": Case(lambda x: 1 / np.sqrt(x)),
    "cbrt": Case(np.cbrt),
    "rcbrt": Case(lambda x: 1 / np.cbrt(x)),
    "pow": Case(np.power, ((0, 3), 100)),
    **{name: Case(getattr(np, name), (100,), limit=10**4) for name in ("sin", "cos", "tan")},
    "sinpi": Case(_sinpi),
    "cospi": Case(lambda x: _sinpi(0.5 - np.abs(np.fmod(x, 2))) + 0.0),
    **{f"a{name}": Case(getattr(np, f"arc{name}"), (1,)) for name in ("sin", "cos", "tanh")},
    **{f"a{name}": Case(getattr(np, f"arc{name}"), (4,)) for name in ("tan", "sinh", "cosh")},
    "atan2": Case(np.arctan2, (4, 4)),
    **{name: Case(getattr(np, name), (4,)) for name in ("sinh", "cosh", "tanh")},
    "erf": Case(special.erf, (4,)),
    **{name: Case(getattr(special, name), (11,)) for name in ("erfc", "erfcx")},
    "erfinv": Case(_odd(special.erfinv), (1,)),
    "erfcinv": Case(lambda x: special.erfcinv(x) + 0.0, ((0, 2),)),
    "normcdf": Case(special.ndtr, (15,)),
    "normcdfinv": Case(special.ndtri, ((0, 1),)),
    "tgamma": Case(lambda x: np.where(x == -np.inf, np.nan, special.gamma(x)), (42,)),
    "lgamma": Case(lambda x: special.gammaln(np.where(np.isinf(x), np.inf, x)), (20,), least_unit_at=8),
    "cyl_bessel_i0": Case(_bessel(special.i0), (20,)),
    "cyl_bessel_i1": Case(_odd(_bessel(special.i1)), (20,)),
    **{name: Case(getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
    "round": Case(lambda x: np.trunc(x + np.copysign(0.5, x))),
    "saturatef": Case(lambda x: np.where(x > 0, np.minimum(x, 1), 0), (2,)),
    "relu": Case(lambda x: np.where(x < 0, 0, x)),
    "copysign": Case(np.copysign, (10, 10)),
    "fmod": Case(np.fmod, (100, 10)),
    "remainder": Case(_remainder, (100, 10)),
    "fdim": Case(lambda x, y: np.where(x <= y, 0, x - y), (10, 10)),
    "hypot": Case(_norm, (10, 10)),
    "norm3d": Case(_norm, (10, 10, 10)),
    "norm4d": Case(_norm, (10, 10, 10, 10)),
    "rcp_rn": Case(lambda x: 1 / x),
    "div_rn": Case(np.divide, (10, 10)),
    **{f"div_{mode}": Case(_directed(mode), (10, 10)) for mode in ("rz", "rd", "ru")},
}

_EDGES = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 89, 2**-149, 2**-126, 2**24, 0.5 - 2**-25, 1 - 2**-24, 3.4e38, np.inf])


def arguments(case, count, dtype, seed=0):
    """Edge values against each other, then in equal parts any bit patterns and numbers within the spans."""
    rng, edges = np.random.default_rng(seed), np.concatenate([_EDGES, -_EDGES, [np.nan]])
    columns = []
    for position, span in enumerate(case.spans):
        paired = np.repeat(edges, edges.size) if position % 2 else np.tile(edges, edges.size)
        patterns = rng.integers(0, 2**32, count // 2, np.uint32).view(np.float32)
        typical = rng.uniform(*(span if isinstance(span, tuple) else (-span, span)), count - count // 2 - paired.size)
        with np.errstate(all="ignore"):
            column = np.concatenate([paired, patterns, typical])
            columns.append(np.where(np.isfinite(column) & (np.abs(column) > case.limit), 1, column).astype(dtype))
    return columns


def errors(case, columns, found):
    """In units in the last place. A wrong NaN or sign of zero is infinitely far; an infinity is the next number up."""
    limits = ml_dtypes.finfo(found.dtype)
    beyond = 2.0 ** float(limits.maxexp)
    with np.errstate(all="ignore"):
        exact, found = case.exact(*(column.astype(np.float64) for column in columns)), found.astype(np.float64)
        exact, found = np.clip(exact, -beyond, beyond), np.clip(found, -beyond, beyond)
        size = np.clip(
            np.abs(exact), np.where(columns[0] < 0, case.least_unit_at, 0) + float(limits.tiny), float(limits.max)
        )
        distance = np.abs(found - exact) / (2 ** np.floor(np.log2(size)) * float(limits.eps))
    is_wrong = (np.isnan(exact) != np.isnan(found)) | ((exact == 0) & (np.signbit(exact) != np.signbit(found)))
    return np.where(is_wrong, np.inf, np.nan_to_num(distance))
