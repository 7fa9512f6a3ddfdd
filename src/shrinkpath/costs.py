"""Every threshold that trades one way of computing for another. They change time and memory, not what is certified.

Sizes count float64 numbers. Work counts multiplications at the speed of a matrix-vector product, unless a comment
gives another unit. The values are measured: run `make bench` before and after changing one.
"""

# Memory

PIECE = 4_000_000  # numbers in a temporary dense copy
CACHED_PIECE = 500_000  # numbers in a copy that is multiplied while still in cache
CACHED_COPY = 100_000  # numbers in a copy that is copied again from the nearer cache
GRAM_SCRATCH = 12_000_000  # numbers in all the threads' own copies of a Gram matrix
GRAM_CHOICE = 3500  # columns, past which a Gram matrix takes too much memory to be the first choice
GRAM_LIMIT = 12_000  # columns, past which it is no choice at all
SPARE_GRAM_COLUMNS = 1000  # the most that a Gram matrix gains when it doubles to make room

# Products with the design

UNTHREADED = 9000  # numbers in a design whose sums no library would put on threads, so that none need be held back
CACHED_MATRIX = 60_000  # numbers, below which one BLAS call beats our own loops
OWN_LOOP_PACKS = 4  # packs of vectors, past which BLAS wins again
OWN_LOOP_LENGTH = 50_000  # packs × their length, past which they leave the cache and BLAS wins
GRAM_SPEEDUP = 32  # multiplications in a Gram matrix that take as long as one in a matrix-vector product
GRAM_ROWS_PER_THREAD = 256  # rows that repay a thread for its own copy of the Gram matrix
CACHED_ROWS = 1000  # rows that a product X Xᵀ keeps in cache at once
PARTS_PER_THREAD = 16  # of a sparse cross product, whose columns differ widely in length
_ALWAYS_COPIED = 50_000  # numbers in a working set that is too small for sparse storage to pay
_SPARSE_ENTRY = 4  # dense values that are read in the time of one sparse value
SPARSE_ROW = 24  # dense values that are read in the time a sparse product spends on each row


def shares_storage(n: int, columns: int, stored: int, all_columns: int, all_stored: int, is_dense: bool) -> bool:
    """Whether some columns are too large to copy, and so much of the design that reading all of it costs little."""
    if is_dense and columns == all_columns:
        return stored > CACHED_PIECE
    return n * columns > 4 * PIECE and 2 * columns > all_columns and 3 * stored > all_stored


def suits_dense_copy(n: int, columns: int, stored: int) -> bool:
    """Whether products with some columns are quickest from a dense copy of them."""
    already_dense = stored + n  # the column of ones is not stored
    sparse_work = _SPARSE_ENTRY * stored + SPARSE_ROW * n
    return n * columns <= max(_ALWAYS_COPIED, already_dense, min(sparse_work, PIECE))


_LEAST_ROUGH_COPY, _MOST_ROUGH_COPY = 300_000, 10 * PIECE  # numbers, between which a float32 copy pays and fits


def suits_rough_copy(n: int, columns: int, outputs: int) -> bool:
    """Whether steps and Hessians should read a float32 copy of some dense columns."""
    return _LEAST_ROUGH_COPY / outputs < n * columns < _MOST_ROUGH_COPY


_COARSE_ROWS = 8000  # past which the error of 16 bits leaves too many columns in doubt
_LEAST_COARSE_COPY = 300_000  # numbers, below which the calls cost more than they save
MOST_DOUBTFUL = 0.125  # the share of the columns, past which it is quicker to read them all than to pick them out


def suits_coarse_copy(n: int, columns: int, lambda_count: int) -> bool:
    """Whether a path's certificates should start from a 16-bit copy, which costs about as much as two of them."""
    return lambda_count > BATCH and n <= min(_COARSE_ROWS, columns / 2) and n * columns > _LEAST_COARSE_COPY


# Chunks of rows

_CHUNK_ROWS = 4096  # rows whose linear predictors stay in cache for a pack of λ
_PACK = 8  # λ in that pack
_SHORTEST_CHUNK = 1024  # rows that hide the cost of a call
ROWS_FOR_A_THREAD = 2000  # rows whose losses, for a pack of λ, repay a thread
_CHUNK_ENTRIES = 64  # stored values a column, in each chunk, that hide the cost of finding the column


def chunk_count(n: int, columns: int, stored: int, outputs: int, lambda_count: int) -> int:
    """The chunks of rows that an evaluation is cut into: an even number, so that threads finish together."""
    rows = _CHUNK_ROWS * max(1, _PACK // lambda_count)
    count = n // max(rows // outputs, _SHORTEST_CHUNK)
    count = min(count, stored // (_CHUNK_ENTRIES * columns + 1))
    return count - count % 2


# Hessians

SINGLE_PRECISION_WORK = 3e7  # rows × coordinates², past which a float32 Hessian saves more than it costs in steps
_DENSE_HESSIAN_SPEEDUP = 16  # multiplications in a dense Hessian for the time of one in an evaluation
_HESSIAN_COPY = 4  # work to scale and copy a value for a dense Hessian, or to multiply a pair of sparse ones
_FACTOR_SPEEDUP = 10  # coordinates³ for each unit of work in a factorisation
_HESSIAN_CALLS = 1e6  # work that the Python calls for a new model are worth
_LIKELIHOOD_ROW = 20  # work for one row's loss and gradient
_MODEL_PASSES = 4  # passes over the Hessian in one minimisation of the model
_STEP_CALLS = 3e4  # work that the Python calls of one step are worth

FRESH_STEPS = 2  # steps that even a fresh Hessian needs
LEAST_HESSIAN_AGE = 4  # steps that a Hessian serves before it may be replaced within a batch
LEAST_STEP_COST = 4  # λ whose step costs about the same as that of one λ alone
ROW_SWEEP_PATIENCE = 15  # steps, after which sweeps over the rows give way to a Gram matrix
CHEAP_DIGITS = 200  # coordinates, below which least squares is solved well past its tolerance for next to nothing


def hessian_cost(n: int, stored: int, outputs: int, size: int) -> float:
    """The cost of a new Hessian on `size` coordinates, in proximal Newton steps for one λ."""
    per_row = stored / n * outputs + 1
    is_dense = per_row > size / 2
    per_value = per_row / _DENSE_HESSIAN_SPEEDUP + _HESSIAN_COPY if is_dense else _HESSIAN_COPY * per_row
    hessian = n * per_row * per_value + size**3 / _FACTOR_SPEEDUP + _HESSIAN_CALLS
    step = n * (per_row + _LIKELIHOOD_ROW) + _MODEL_PASSES * size**2 + _STEP_CALLS
    return hessian / step


RISK_SET_PERIODS = 4  # periods of time over which a rough Cox Hessian pools its risk sets, on tall data
TALL_FOR_PERIODS = 3  # rows a column that count as tall there
RISK_SET_PIECE = 250_000  # numbers of the design whose risk-set means one thread takes at once
_POOLS_PER_COLUMN, _LEAST_POOLS = 4, 256  # pools of events in a rough Cox Hessian otherwise


def risk_set_pools(columns: int, rough: bool) -> int:
    """The most pools of events whose means enter a Cox Hessian."""
    return max(_POOLS_PER_COLUMN * columns, _LEAST_POOLS) if rough else 2 * PIECE // columns


_SMALL_CLASS_PRODUCT = 1e8  # rows × coordinates², below which calls cost more than the arithmetic
_DENSE_ENOUGH = 8  # cells for each stored value, up to which a sparse design may as well be dense
_MANY_CLASSES = 30  # classes, past which their pairs are too many for a call each


def suits_one_class_product(n: int, columns: int, stored: int, classes: int, size: int) -> bool:
    """Whether a multinomial Hessian is quicker as one product than as one for each pair of classes.

    One product takes far fewer calls, but gains nothing from sparse columns or from those that classes share.
    """
    is_dense = _DENSE_ENOUGH * stored > n * columns
    if classes > _MANY_CLASSES and (is_dense or size < _MANY_CLASSES * classes):
        return True
    if n * size > PIECE:
        return False
    classes_differ = size < classes * columns
    return (classes_differ and is_dense) or n * size * size < _SMALL_CLASS_PRODUCT


# The route

_WIDE = 1.2  # columns for each row, past which data is wide
_ALWAYS_MOMENTS = 100  # columns whose Gram matrix is cheap whatever the rows
_CHEAP_MOMENTS = 250  # columns whose Gram matrix is cheap unless the data is wide
_MOMENT_COLUMNS_PER_LAMBDA = 30  # further columns that a working set's passes for each λ would pay for


def suits_moments(n: int, columns: int, stored: int, lambda_count: int) -> bool:
    """For least squares: whether the whole Gram matrix costs less than a working set's passes over the rows."""
    if columns > GRAM_CHOICE:
        return False
    if columns <= min(max(_ALWAYS_MOMENTS, 2 * n), _CHEAP_MOMENTS):
        return True
    smaller_than_data = columns * columns <= 2 * stored
    return smaller_than_data and columns <= min(_WIDE * n, _CHEAP_MOMENTS + _MOMENT_COLUMNS_PER_LAMBDA * lambda_count)


_ROW_SPACE_PASSES = 1200  # passes over the stored values that X Xᵀ may cost
_ROW_SPACE_PASSES_PER_LAMBDA = 300  # and the further passes that each λ pays for


def suits_row_space(n: int, columns: int, stored: int, lambda_count: int) -> bool:
    """Whether ridge is quicker in the span of the rows."""
    passes = _ROW_SPACE_PASSES + _ROW_SPACE_PASSES_PER_LAMBDA * lambda_count
    return n <= min(columns / _WIDE, GRAM_CHOICE) and n * n * columns <= passes * stored


_NEVER_SCREENED = 150  # coordinates
_CHEAP_HESSIAN = 600  # coordinates whose Hessian is cheaper than guessing, unless the data is wide
_TALL = 30  # rows a coordinate, past which nearly every coordinate ends up active
_HESSIAN_SIZE, _HESSIAN_SIZE_PER_LAMBDA = 560, 40  # coordinates that a path pays for on such data


def most_without_screening(n: int, lambda_count: int) -> float:
    """The most coordinates for which a Hessian on all is cheaper than guessing which ones matter."""
    if_tall = min(n / _TALL, _HESSIAN_SIZE + _HESSIAN_SIZE_PER_LAMBDA * lambda_count, GRAM_CHOICE)
    return min(max(_WIDE * n, _NEVER_SCREENED), max(_CHEAP_HESSIAN, if_tall))


_TRACED_VALUES = 600_000  # numbers in a design that stays in cache from one λ to the next
_TRACED_COORDINATES = 300  # past which a factorisation for each new Hessian costs more than sweeps
_NARROW = 24  # coordinates, below which time goes on evaluating the loss, which tracing does least often
_TRACED_VECTORS = 4  # columns that take as much memory as the tracer's linear predictors and gradients
_TRACED_SPARSITY = 10  # cells for each stored value, up to which a dense copy is no slower
_SYMMETRIC_PRODUCT_SPEEDUP = 8  # pairs of columns in a Gram matrix for the time that an evaluation gives one column


def suits_tracing(n: int, columns: int, stored: int, outputs: int) -> bool:
    """Whether single steps in one kernel beat matrix products on a batch of λ."""
    if columns * outputs < _NARROW:
        return n * (columns + _TRACED_VECTORS * outputs) <= PIECE
    is_dense = n * columns <= max(_ALWAYS_COPIED, _TRACED_SPARSITY * stored)
    is_small = n * columns <= _TRACED_VALUES and n * columns**2 <= SINGLE_PRECISION_WORK
    return is_dense and is_small and columns * outputs <= _TRACED_COORDINATES


def traced_hessian_cost(n: int, columns: int, outputs: int) -> float:
    """The cost of a new Hessian and its factorisation there, in steps."""
    size = columns * outputs
    pairs = max(outputs * (outputs - 1) / 2, 1)
    hessian = pairs * n * columns * (columns / _SYMMETRIC_PRODUCT_SPEEDUP + 2) + size**3 / _FACTOR_SPEEDUP
    step = n * outputs * (2 * columns + _LIKELIHOOD_ROW) + _MODEL_PASSES * size**2
    return hessian / step + outputs


SMALL_LEAST_SQUARES = 120  # coordinates, below which Newton steps beat rounds of sweeps that each return to Python
SPECTRAL_LAMBDAS = 8  # λ, past which one tridiagonal form beats a factorisation for each
_SWEEP_READS = 2  # a sweep over the rows reads each column twice
_DENSE_SWEEP, _DENSE_GROUP_SWEEP = 4, 16  # further reads of a full column; groups take shorter steps, so more of them
_SWEEP_CALLS = 100_000  # rows × columns that the calls of a sweep over the rows are worth
_LEAST_ROW_SWEEP = 50  # columns


def most_for_gram(n: int, entries: float, column_groups: bool, coordinates_per_column: float) -> float:
    """The most rows of a Gram matrix that cost less than sweeps over columns with this many `entries` each."""
    dense_reads = _DENSE_GROUP_SWEEP if column_groups else _DENSE_SWEEP
    sweep = entries * (_SWEEP_READS + dense_reads * entries / n)
    return min(max(sweep, _SWEEP_CALLS / n, _LEAST_ROW_SWEEP * coordinates_per_column), GRAM_CHOICE)


CORRELATION_PROBES = 8  # random vectors that measure the spread of the Gram matrix's eigenvalues
CORRELATED_SPREAD = 1.5  # times the spread for independent columns, past which sweeps need a random order
CROWDED = 2  # coordinates for each row, past which they need one too

# Sweeps in one call

SWEPT_ON_THREADS = 200  # coordinates, past which each pack of λ repays a thread
_BASE_GRAM_SWEEPS, _COORDINATES_PER_SWEEP = 30, 24  # a fixed number, and one more for every few coordinates
_EXTRA_PATIENCE = 6  # times as many where one call must solve the batch, or where Newton steps are slow too
_SLOW_NEWTON = 1000  # coordinates, past which Newton steps count as slow, since a whole batch shares one factor
_LEAST_GRAM_SWEEPS = 20
_MOST_PRODUCTS = 10_000_000_000  # in further sweeps: about two seconds, so that Ctrl-C is heard


def most_gram_sweeps(size: int, outputs: int, patient: bool) -> int:
    """The sweeps over a Gram matrix for `size` coordinates, after which they give way to Newton steps."""
    patient = patient or size > _SLOW_NEWTON
    worthwhile = (_EXTRA_PATIENCE if patient else 1) * (_BASE_GRAM_SWEEPS + size // _COORDINATES_PER_SWEEP)
    return min(worthwhile, _LEAST_GRAM_SWEEPS + _MOST_PRODUCTS * outputs // size**2)


_LEAST_ROW_SWEEPS = 100
_MOST_ENTRIES = 300_000_000  # that more sweeps than those may read, so that Ctrl-C is heard
_FACTORING_SPEED = 50  # columns³ of a Gram matrix that are factored in the time of sweeping one entry


def most_row_sweeps(columns: int, entries: int) -> int:
    """Giving up means a Gram matrix, so sweeps over these `entries` go on for as long as factoring one would take."""
    return max(_LEAST_ROW_SWEEPS, min(columns**3 // _FACTORING_SPEED, _MOST_ENTRIES) // entries)


# Batches of λ. A span is the least ratio of a batch's last λ to the last one solved.

TRACED_BATCH = 40  # λ in one call of the tracer; more would be wasted on a path that ends early
BATCH, BATCH_SPAN = 16, 0.2  # enough λ to fill matrix products and hide Python's overhead
GUESSED_BATCH, GUESSED_SPAN = 8, 0.4  # where a wrong guess at the working set is costly
LARGE_DESIGN = 1_000_000  # stored values, past which another pass to certify is costly
SPECTRAL_BATCH = 100  # λ
_UNGUESSED_WORK = 4_000_000  # λ × coordinates² between returns to Python, which allow Ctrl-C and an early stop


def unguessed_batch(size: int) -> int:
    """The λ in a batch of least squares by Newton steps on every coordinate."""
    return max(_PACK, _UNGUESSED_WORK // (size**2 + 1))


# Working sets

NEAR_THRESHOLD = 0.97  # the share of its threshold that a block's gradient must be heading for, to be guessed
SPARE_COORDINATES = 100  # that may join a working set beyond doubling it, or stay in it unwanted
SPARE_BLOCKS = 10  # that may join however large they are
SPARE_ENTRIES = 300_000  # stored values that may join where sweeps read the rows, since sparse columns cost little
ROW_SWEEP_HORIZON = 4  # times the present size, at which a working set is expected to be swept by rows
STALE_RATIO = 2  # blocks held for each one wanted, past which the working set is rebuilt
STALE_RATIO_WITH_GRAM = 2.5  # the same where a rebuild loses a Gram matrix that could have grown
SCREENING_GIVES_UP = 3  # coordinates for each active one, below which a wrong guess costs more than screening saves
SCOUTING_TOL = 0.1  # the KKT residual of a rough solve that only trims the working set
CONTINUATION_TOL = 0.2  # the KKT residual at a λ that is solved only as a warm start
LONGEST_JUMP = 0.4  # the least ratio of one λ to the last; a longer jump would admit far too many columns
LOWEST_TALL, LOWEST_WIDE = 1e-3, 1e-5  # shares of the first λ, below which no more columns are left to admit

# The homotopy

KNOTS = 32  # between returns to Python, which allow Ctrl-C and a check against all columns
HOMOTOPY_UNSCREENED = 3  # columns for each that can be active, up to which a working set does not pay
HOMOTOPY_ADMITTED = 64  # the most columns that join it at a time
HOMOTOPY_NEAR = 0.88  # the share of its threshold that the gradient of each must have reached

# Separation

NAMING_COORDINATES = 32  # in the largest linear programme that only shortens or completes a list of columns
LARGEST_PROGRAMME = 256  # coordinates, the most promising first; the time grows faster than their cube
NAMING_ROUNDS = 8  # separate causes that are looked for
CUTS_PER_COORDINATE, LEAST_CUTS = 2, 30  # violated constraints that join a linear programme in each round


# Degrees of freedom

# The rows of the largest matrix that is factorised at every λ of a path, and of one that is factorised only once.
TRACE_EACH, TRACE_ONCE = 1500, 4000
# The span of the rows is worth finding if the free coordinates outnumber it by this factor,
ROW_SPACE_GAIN = 1.5
# and if X Xᵀ takes at most as many multiplications as this many of the largest factorisations.
ROW_PRODUCTS_PER_TRACE = 50
