"""What both kinds of sweep share: Nesterov's momentum for each λ, the test for stopping, and a random order."""

from shrinkpath.kernels.compile import Ints, Matrix, helper, inlined
from shrinkpath.kernels.lanes import Lanes, larger, load_like, store

# The rows of a schedule, which has a column for each λ. The caller fills in the first two.
ROWS = 9
LAMBDA, TOLERANCE, MOMENTUM, _FORCE, _ENERGY, _AGREEMENT, _AGE, _LOWEST, _DOUBT = range(ROWS)

# Over one sweep: the largest force, which is a coordinate's change times its curvature; the sum of force × change;
# and the sum of force × the whole step, momentum included.
Tally = tuple[Lanes, Lanes, Lanes]


@inlined
def extrapolate(now: Matrix, before: Matrix, i: int, momentum: Lanes) -> Lanes:
    """Carry row i on along its last step, and return it."""
    value = load_like(now, i, momentum)
    ahead = value + momentum * (value - load_like(before, i, momentum))
    store(now, i, ahead), store(before, i, value)
    return ahead


@inlined
def add_step(tally: Tally, change: Lanes, curvature: Lanes, step: Lanes) -> Tally:
    force = change * curvature
    return larger(tally[0], larger(force, 0.0 - force)), tally[1] + force * change, tally[2] + force * step


@inlined
def record(schedule: Matrix, tally: Tally) -> None:
    store(schedule, _FORCE, tally[0]), store(schedule, _ENERGY, tally[1]), store(schedule, _AGREEMENT, tally[2])


@helper
def review(schedule: Matrix, first: bool, shuffled: bool) -> bool:
    """Set the next sweep's momentum. True if every λ is solved."""
    solved = True
    for lane in range(schedule.shape[1]):
        energy, lowest = schedule[_ENERGY, lane], schedule[_LOWEST, lane]
        if first:  # float32 can resolve no more than this in one call
            schedule[TOLERANCE, lane], lowest = max(schedule[TOLERANCE, lane], 1e-5 * schedule[_FORCE, lane]), energy
        solved &= schedule[_FORCE, lane] <= schedule[TOLERANCE, lane]
        # The schedule restarts when a sweep pushes back. Momentum can make sweeps diverge, so each sign
        # of that weakens it. In random order most such signs are noise, so there it recovers.
        diverging = energy > 2 * lowest
        age = schedule[_AGE, lane] + 1 if schedule[_AGREEMENT, lane] > 0.3 * energy and not diverging else 0.0
        doubt = (0.2 + 0.8 * schedule[_DOUBT, lane] if diverging else schedule[_DOUBT, lane]) * (1 - 0.03 * shuffled)
        schedule[_AGE, lane], schedule[_DOUBT, lane] = age, doubt
        schedule[_LOWEST, lane] = energy if diverging else min(lowest, energy)
        schedule[MOMENTUM, lane] = (1 - doubt) * max(min(age / (age + 3), 0.7), age / (age + 8))
    return solved


@helper
def shuffle(order: Ints, state: int) -> int:
    for i in range(order.size - 1, 0, -1):
        state = state * 6364136223846793005 + 1442695040888963407  # Knuth's generator
        j = ((state >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        order[i], order[j] = order[j], order[i]
    return state
