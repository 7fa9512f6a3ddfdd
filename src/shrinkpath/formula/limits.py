"""How large a formula may grow. Each limit is checked before the work that it guards."""

from shrinkpath.errors import DataError

MAX_COLUMNS = 2_000_000
MAX_BYTES = 16 * 2**30
MAX_PRODUCTS = 250_000
MAX_NESTING = 50
MAX_CROSSED_FACTORS = 8
MAX_CROSSED_VARIABLES = 12
MAX_BASIS = 1_000
MAX_STEP_CELLS = 8_000  # the side of the two-way table of all fused terms, which takes 0.5 GB


def check_limit(size: float, limit: float, unit: str, subject: str, remedy: str) -> None:
    if size > limit:
        raise DataError(f"{subject} needs {size:,.0f} {unit}; the limit is {limit:,.0f}. {remedy}")


def check_memory(n_bytes: float, subject: str) -> None:
    remedy = "Use fewer terms, or partitioned data."
    check_limit(n_bytes / 2**20, MAX_BYTES / 2**20, "MiB of memory", subject, remedy)
