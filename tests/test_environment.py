"""Living in someone else's process: imports, the compile cache, read-only installs, forks and threads."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose
from simulate import dataset

import shrinkpath
from shrinkpath import Lasso, parallel
from shrinkpath.kernels import dense
from shrinkpath.kernels.compile import source_digest

FIT = """
import numpy as np
from shrinkpath import Lasso

def fit(family="gaussian"):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 5))
    return Lasso.from_arrays(X, X[:, 0] + random.normal(size=200) > 0, family=family, threads=2).cv(3).at()
"""


def run(*scripts, **environment):
    """What a new Python process prints."""
    code = "\n".join(map(textwrap.dedent, scripts))
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_compiles_nothing_changes_nothing_and_loads_no_extras():
    script = """
        import logging, os, signal, sys, threading, warnings
        import formulaic, narwhals, numba, numpy, pandas, threadpoolctl
        import scipy.linalg, scipy.optimize, scipy.sparse, scipy.special, scipy.stats
        from numba.core import event

        def settings():
            return {
                "environment": dict(os.environ),
                "warnings": list(warnings.filters),
                "numpy": (numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[1].tolist()),
                "pandas": pandas.get_option("display.max_rows"),
                "numba": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
                "blas": threadpoolctl.threadpool_info(),
                "logging": (logging.root.level, list(logging.root.handlers)),
                "process": (threading.active_count(), sys.getrecursionlimit()),
                "interrupt": signal.getsignal(signal.SIGINT),
            }

        before = settings()
        with event.install_recorder("numba:compile") as compiling:
            import shrinkpath
        print([name for name, value in settings().items() if value != before[name]], len(compiling.buffer))
        print(sorted({"matplotlib", "sklearn", "dask", "distributed"} & set(sys.modules)))
    """
    assert run(script).splitlines() == ["[] 0", "[]"]


def test_a_second_process_compiles_nothing():
    script = """
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            fit(), fit("binomial")
        print(len(compiled.buffer))
    """
    # If the first process finds the cache warm, it is itself a second process.
    assert run(FIT, script) == "0" or run(FIT, script) == "0"


def test_it_works_with_nowhere_to_write(tmp_path):
    # Permissions do not bind root, but nobody can make a directory where a file already is.
    package, home = tmp_path / "shrinkpath", tmp_path / "home"
    shutil.copytree(Path(shrinkpath.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in [home, *(module.parent / "__pycache__" for module in package.rglob("__init__.py"))]:
        blocked.touch()
    files = set(tmp_path.rglob("*"))
    script = """
        import shrinkpath
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            slope = shrinkpath.Ridge.from_arrays([[-1], [1]], [-1, 1]).fit(1).coef["x0"]
        print(shrinkpath.__file__, len(compiled.buffer) > 0, round(slope, 6))
    """
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    printed = run(script, PYTHONPATH=str(tmp_path), NUMBA_OPT="0", **nowhere)  # unoptimised compiles sooner
    assert printed == f"{package / '__init__.py'} True 0.5"
    assert set(tmp_path.rglob("*")) == files


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_it_works_after_a_fork():
    script = """
        import multiprocessing
        before = fit("binomial").coef
        with multiprocessing.get_context("fork").Pool(2) as pool:
            children = pool.map_async(fit, ["binomial"] * 2).get(timeout=100)
        print([np.allclose(after.coef, before) for after in [*children, fit("binomial")]])
    """
    assert run(FIT, script) == "[True, True, True]"


def test_several_threads_fit_at_once_and_leave_blas_as_it_was():
    models = [Lasso.from_arrays(*dataset(name, 400, 20), family=name) for name in ("gaussian", "binomial")] * 4
    blas = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(len(models)) as pool:
        together = list(pool.map(lambda model: model.cv(3).table, models))
    for model, table in zip(models, together, strict=True):
        assert_allclose(table["mean"], model.cv(3).table["mean"], rtol=1e-4)
    assert threadpoolctl.threadpool_info() == blas


def test_the_package_is_marked_as_typed():
    assert resources.files("shrinkpath").joinpath("py.typed").is_file()


def test_a_damaged_cache_is_rebuilt_and_only_a_real_compile_is_announced(tmp_path):
    script = """
        import io, os, pathlib, sys
        import numpy as np
        from numba.core import event
        from shrinkpath import progress
        from shrinkpath.kernels import compile, dense

        class Terminal(io.StringIO):
            def isatty(self):
                return True

        def load(stream):
            sys.stderr = stream
            progress.say_once.cache_clear()
            function, out = dense.add_scaled.__wrapped__, np.zeros((1, 1))
            with event.install_recorder("numba:compile") as compiled:
                compile.kernel(function)(np.ones((1, 1)), np.full(1, 3.0), out)
            sys.stderr = sys.__stderr__
            print(out.item(), len(compiled.buffer) > 0, stream.getvalue().count("compiling"))

        load(io.StringIO())
        for suffix in ("nbi", "nbc"):
            for share in (0, 0.5):
                (file,) = pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob(f"*.{suffix}")
                os.truncate(file, int(file.stat().st_size * share))
                load(Terminal())
                load(Terminal())
    """
    printed = run(script, NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    assert printed == ["9.0 True 0", *["9.0 True 1", "9.0 False 0"] * 4]


def test_precompile_reaches_a_module_that_nothing_imports(tmp_path):
    for name in ("compile.py", "borrowed.py"):
        shutil.copy(Path(dense.__file__).with_name(name), tmp_path)
    (tmp_path / "later.py").write_text(
        "from shrinkpath.kernels.compile import kernel\n@kernel\ndef twice(x: float) -> float:\n    return 2 * x\n"
    )
    script = f"""
        import shrinkpath
        from shrinkpath.kernels.compile import LOADERS
        LOADERS.clear()
        shrinkpath.kernels.__path__[:] = [{str(tmp_path)!r}]
        shrinkpath.precompile()
    """
    run(script, NUMBA_CACHE_DIR=str(tmp_path))
    assert len(list(tmp_path.rglob("later.twice_*.nbc"))) == 1


def test_a_cache_name_follows_only_what_the_module_imports(tmp_path):
    sources = {"a": "from shrinkpath.kernels import b", "b": "from shrinkpath.kernels.c import x", "c": "x = 1"}

    def digest(**changes):
        folder = tmp_path / "".join(["copy", *changes])
        folder.mkdir()
        for name, text in (sources | changes).items():
            (folder / f"{name}.py").write_text(text)
        return source_digest(folder / "a.py")

    assert digest() == digest(d="y = 1") != digest(c="x = 2")


def test_a_kernel_keeps_no_reference_to_its_arguments():
    arrays = np.ones((2, 2)), np.ones(2), np.zeros((2, 2))
    before = [sys.getrefcount(array) for array in arrays]
    dense.add_scaled(*arrays)
    assert [sys.getrefcount(array) for array in arrays] == before


def test_a_per_thread_blas_limit_binds_every_thread_and_each_caller_gets_its_own_back(monkeypatch):
    class OpenMPBlas(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    blas, everyone = OpenMPBlas(), threading.Barrier(4, timeout=60)
    monkeypatch.setattr(parallel, "_blas", lambda: parallel._BlasLibraries(shared=[], per_thread=[blas]))

    def limit_while_all_work(_):
        everyone.wait()
        return blas.num_threads

    def call(own):
        blas.set_num_threads(own)
        with parallel.threads(None):
            inside = parallel.available(), parallel.map_over(limit_while_all_work, range(2))
        return *inside, blas.num_threads

    with ThreadPoolExecutor(2) as callers:
        assert list(callers.map(call, [2, 3])) == [(2, [1, 1], 2), (3, [1, 1], 3)]
