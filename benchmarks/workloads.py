"""What is raced, as data. A target is the fastest peer's time over ours."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Workload:
    family: str
    n: int
    p: int
    columns: str = "equicorrelated"  # or independent, ar, latent, binary, sparse, or a real data set
    target: float | None = 2
    task: str = "path"  # or single, cv, relaxed, lars, adaptive, sqrt
    interface: str = "arrays"  # or formula, estimator
    correlation: float = 0.5
    density: float = 0.001
    l1_ratio: float = 1
    weighted: bool = False
    bounded: bool = False
    order: str = "F"  # of the array that shrinkpath gets; peers always get the layout that suits them
    group_size: int = 1
    factor_levels: tuple[int, ...] = ()
    seed: int = 0

    @property
    def name(self):
        columns = {
            "equicorrelated": "",
            "ar": f"ar{self.correlation}",
            "sparse": f"sparse{self.density}",
        }.get(self.columns, self.columns)
        parts = [
            self.family,
            self.task != "path" and self.task,
            f"{self.n}x{self.p}",
            columns,
            self.factor_levels and "factors",
            self.group_size > 1 and f"groups{self.group_size}",
            {0: "ridge", 1: ""}.get(self.l1_ratio, f"enet{self.l1_ratio}"),
            self.weighted and "weighted",
            self.bounded and "bounded",
            self.order == "C" and "rowmajor",
            self.interface != "arrays" and self.interface,
        ]
        return "-".join(filter(None, parts))

    def shrunk(self, divisor):
        """The same workload with fewer rows and columns."""
        if divisor == 1 or self in REAL:
            return self
        groups = max(self.p // divisor, min(self.p, 20)) // self.group_size
        return replace(
            self,
            n=max(self.n // divisor, min(self.n, 100)),
            p=groups * self.group_size,
            density=min(self.density * divisor, 0.1),
            factor_levels=tuple(max(levels // divisor, 3) for levels in self.factor_levels),
        )


# The targets are for processors with AVX2.
MAIN = [
    Workload("gaussian", 100, 20, "independent", target=2),
    Workload("gaussian", 100_000, 200, target=1.9),
    Workload("gaussian", 2_000, 1_000, "ar", correlation=0.9, target=5),
    Workload("gaussian", 200, 20_000, target=5),
    Workload("gaussian", 1_000, 50_000, "ar", target=5),
    Workload("gaussian", 10_000, 50_000, "sparse", target=4),
    Workload("gaussian", 500, 5_000, l1_ratio=0, target=6),
    Workload("gaussian", 50_000, 200, task="cv", target=60),
    Workload("gaussian", 200, 10_000, task="cv", target=7),
    Workload("binomial", 200, 30, "independent", target=2),
    Workload("binomial", 50_000, 200, target=6),
    Workload("binomial", 200, 20_000, target=4),
    Workload("binomial", 10_000, 50_000, "sparse", target=2.5),
    Workload("binomial", 10_000, 100, task="cv", target=8),
    Workload("poisson", 50_000, 100, target=6),
    Workload("multinomial", 5_000, 100, target=6),
    Workload("cox", 10_000, 100, target=6),
    Workload("cox", 300, 5_000, target=4),
]

_VARIED_SHAPES = [(100_000, 200), (200, 20_000), (50_000, 200)]
_CHANGES = [{"l1_ratio": 0.1}, {"l1_ratio": 0.5}, {"weighted": True}, {"order": "C"}, {"columns": "latent"}]
VARIANTS = [
    replace(workload, **change)
    for workload in MAIN
    if workload.task == "path" and (workload.n, workload.p) in _VARIED_SHAPES
    for change in _CHANGES
]

RELATIVES = [
    *(
        Workload(family, n, p, group_size=5)
        for family in ("gaussian", "binomial")
        for n, p in [(200, 20_000), (20_000, 500)]
    ),
    *(
        Workload("gaussian", n, p, task=task, target=target)
        for task, target in [("relaxed", 5), ("lars", 2), ("adaptive", None), ("sqrt", None)]
        for n, p in [(5_000, 100), (200, 2_000)]
    ),
]

INSURANCE = Workload(
    "poisson", 500_000, 10, "independent", interface="formula", factor_levels=(10, 50, 100, 500, 2_000)
)

REAL = [
    Workload("binomial", 5_822, 85, "caravan", target=1),
    Workload("multinomial", 57, 6_830, "nci60", target=1),
    Workload("gaussian", 2_930, 274, "ames", target=1),
    Workload("cox", 6_521, 8, "flchain", target=1),
]

SUITES = {"main": MAIN, "variants": VARIANTS, "relatives": RELATIVES, "insurance": [INSURANCE], "real": REAL}

_SWEEP_FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "multinomial", "mgaussian", "cox"]
_SWEEP_FAMILY_SHARES = [0.35, 0.25, 0.1, 0.05, 0.1, 0.05, 0.1]
_MOST_ENTRIES = 10_000_000  # of X, so that a Gaussian path takes a peer seconds at most


def sweep(seed, count):
    """Workloads drawn at random. Each should at least tie with the fastest peer."""
    rng = np.random.default_rng(seed)
    return [_draw_workload(rng) for _ in range(count)]


def _draw_workload(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    family = str(rng.choice(_SWEEP_FAMILIES, p=_SWEEP_FAMILY_SHARES))
    columns = pick("independent", "equicorrelated", "ar", "latent", "binary", "sparse")
    task = pick("single", "path", "path", "cv")
    density = pick(0.001, 0.01, 0.1)
    bounded = bool(rng.random() < 0.15) and family not in ("multinomial", "mgaussian")
    interfaces = ["arrays", "arrays"]
    if columns != "sparse":
        interfaces.append("formula")
    if (family, task, bounded) == ("gaussian", "single", False):
        interfaces.append("estimator")
    effort = {"gaussian": 1, "multinomial": 10, "gamma": 10}.get(family, 3) * (5 if task == "cv" else 1)
    n, p = _draw_shape(rng, _MOST_ENTRIES / effort, density if columns == "sparse" else 1)
    return Workload(
        family,
        n,
        p,
        columns,
        target=1,
        task=task,
        interface=pick(*interfaces),
        correlation=pick(0.5, 0.9) if columns == "ar" else 0.5,
        density=density,
        l1_ratio=pick(0, 0.1, 0.5, 1, 1),
        weighted=bool(rng.random() < 0.3),
        bounded=bounded,
        order=pick("C", "F"),
        seed=int(rng.integers(2**31)),
    )


def _draw_shape(rng, most_entries, density):
    near_square = rng.random() < 0.2
    while True:
        n, p = np.exp(rng.uniform(np.log([50, 5]), np.log([1_000_000, 100_000])))
        if near_square:
            p = n * rng.uniform(0.8, 1.25)
        if n * p * density <= most_entries and n * density >= 2:
            return int(n), int(p)
