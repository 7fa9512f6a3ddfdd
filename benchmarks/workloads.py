"""What is raced, as data. A target is the fastest peer's time over ours."""

from dataclasses import dataclass, replace

FAMILY_LABELS = {
    "gaussian": "Gaussian",
    "binomial": "logistic",
    "poisson": "Poisson",
    "gamma": "gamma",
    "multinomial": "multinomial",
    "mgaussian": "multi-response Gaussian",
    "cox": "Cox",
}
_TASK_LABELS = {
    "path": "",
    "single": "at one λ",
    "cv": "CV",
    "relaxed": "relaxed CV",
    "lars": "LARS",
    "adaptive": "adaptive lasso",
    "sqrt": "square-root lasso",
}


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

    @property
    def label(self):
        """The name in tables and charts."""
        model = [
            FAMILY_LABELS[self.family],
            {0: "ridge", 1: ""}.get(self.l1_ratio, f"elastic net ({self.l1_ratio})"),
            _TASK_LABELS[self.task],
        ]
        parts = [
            " ".join(filter(None, model)),
            self.data_label,
            self.factor_levels and f"{len(self.factor_levels)} factors",
            self.group_size > 1 and f"groups of {self.group_size}",
            self.weighted and "weighted",
            self.bounded and "bounded",
            self.order == "C" and "row-major",
            self.interface != "arrays" and self.interface,
        ]
        return ", ".join(filter(None, parts))

    @property
    def data_label(self):
        columns = {
            "equicorrelated": "",
            "independent": "independent columns",
            "ar": f"AR({self.correlation}) columns",
            "latent": "latent factors",
            "binary": "binary columns",
            "sparse": "sparse" if self.density == Workload.density else f"sparse ({100 * self.density:g}%)",
        }.get(self.columns, self.columns)
        return ", ".join(filter(None, [f"{self.n:,} × {self.p:,}", columns]))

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
    Workload("binomial", 400, 10_000, "ar", correlation=0.8, target=3),  # about 300 columns are active at the end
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
