"""What both kinds of sweep share: Nesterov's momentum for each λ, the test for stopping, and a random order."""

from typing import NamedTuple

from shrinkpath.kernels.compile import Ints, Matrix, helper, inlined
from shrinkpath.kernels.lanes import Lanes, larger, load_like, store

# The rows of a schedule, which has a column for each λ. The caller fills in the first two, and the rest start at zero.
ROWS = 9
(
    LAMBDA,
    TOLERANCE,
    MOMENTUM,
    _FORCE,  # this and the next two are the last sweep's totals
    _ENERGY,
    _AGREEMENT,
    _AGE,  # sweeps since the momentum restarted
    _LOWEST_ENERGY,
    _DAMPING,  # the share of the momentum that is withheld
) = range(ROWS)

# float32 can reduce the force to about this share of the first sweep's.
_RESOLUTION = 1e-5
# The momentum restarts when a sweep pushes back: when its agreement is under this share of its energy.
_LEAST_AGREEMENT = 0.3
# Sweeps are taken to diverge when the energy is this many times its lowest, and then lose this share of the momentum.
_DIVERGENCE = 2
_DAMPING_STEP = 0.2
# In random order most signs of divergence are noise, so each sweep keeps only this share of the damping.
_DAMPING_KEPT = 0.97
# The momentum is age / (age + delay). It follows Nesterov's delay up to a cap, and a longer delay beyond.
_NESTEROV_DELAY = 3
_NESTEROV_CAP = 0.7
_LONG_DELAY = 8
# Blocks that are at rest are visited after the second sweep, and then once in this many.
_FULL_SWEEP_PERIOD = 8
# Knuth's linear congruential generator.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407


class SweepTotals(NamedTuple):
    """What one sweep has done. A coordinate's force is its change times its curvature."""

    force: Lanes  # the largest
    energy: Lanes  # Σ force × change
    agreement: Lanes  # Σ force × the whole step, momentum included


@inlined
def extrapolate(now: Matrix, before: Matrix, i: int, momentum: Lanes) -> Lanes:
    """Carry row i on along its last step, and return it."""
    value = load_like(now, i, momentum)
    ahead = value + momentum * (value - load_like(before, i, momentum))
    store(now, i, ahead)
    store(before, i, value)
    return ahead


@inlined
def add_step(totals: SweepTotals, change: Lanes, curvature: Lanes, step: Lanes) -> SweepTotals:
    """The totals with one more coordinate."""
    force = change * curvature
    largest_force = larger(totals.force, larger(force, 0.0 - force))
    return SweepTotals(largest_force, totals.energy + force * change, totals.agreement + force * step)


@inlined
def record(schedule: Matrix, totals: SweepTotals) -> None:
    """Put a sweep's totals where `review` reads them."""
    store(schedule, _FORCE, totals.force)
    store(schedule, _ENERGY, totals.energy)
    store(schedule, _AGREEMENT, totals.agreement)


@helper
def review(schedule: Matrix, sweeps: int, shuffled: bool) -> bool:
    """Set the momentum to follow this many sweeps. True if every λ is solved."""
    solved = True
    for lane in range(schedule.shape[1]):
        energy = schedule[_ENERGY, lane]
        lowest = schedule[_LOWEST_ENERGY, lane]
        if sweeps == 1:
            schedule[TOLERANCE, lane] = max(schedule[TOLERANCE, lane], _RESOLUTION * schedule[_FORCE, lane])
            lowest = energy
        solved &= schedule[_FORCE, lane] <= schedule[TOLERANCE, lane]

        age = 0.0
        damping = schedule[_DAMPING, lane]
        if energy > _DIVERGENCE * lowest:
            damping += _DAMPING_STEP * (1 - damping)
            lowest = energy
        elif schedule[_AGREEMENT, lane] > _LEAST_AGREEMENT * energy:
            age = schedule[_AGE, lane] + 1
        if shuffled:
            damping *= _DAMPING_KEPT
        momentum = max(min(age / (age + _NESTEROV_DELAY), _NESTEROV_CAP), age / (age + _LONG_DELAY))
        schedule[_AGE, lane] = age
        schedule[_DAMPING, lane] = damping
        schedule[_LOWEST_ENERGY, lane] = min(lowest, energy)
        schedule[MOMENTUM, lane] = (1 - damping) * momentum
    return solved


@inlined
def full_sweep_is_due(sweeps: int) -> bool:
    """Whether the sweep after this many should visit the blocks that are at rest."""
    return sweeps % _FULL_SWEEP_PERIOD == 2


@helper
def shuffle(order: Ints, seed: int) -> int:
    """Fisher and Yates's shuffle, in place. Returns the next seed."""
    for i in range(order.size - 1, 0, -1):
        seed = seed * _MULTIPLIER + _INCREMENT
        random_bits = (seed >> 33) & 0x7FFFFFFF  # the top 31 are the most random
        j = random_bits * (i + 1) >> 31
        order[i], order[j] = order[j], order[i]
    return seed
