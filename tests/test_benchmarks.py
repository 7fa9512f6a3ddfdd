"""The benchmarks' own logic: what is drawn, how answers are scored, and what is printed. No peer runs here."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from shrinkpath import SCAD

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks import race, report
from benchmarks.duel import Duel, InPython, fight
from benchmarks.duels import generalized, penalties, quantile, subsets
from benchmarks.profiling import runner
from benchmarks.race import Entry, Race, Rules
from benchmarks.suites import FIXED_SUITES, rows, sweep
from benchmarks.workloads import Workload

SMALL = Workload("gaussian", 60, 12, "binary", seed=3)


def names(drawn):
    return [row.name for row in drawn]


def test_a_third_of_a_sweep_are_duels_and_no_kind_repeats_early():
    duels = [row for row in sweep(5, 30) if isinstance(row, Duel)]
    assert len(duels) == 10
    assert len({duel.name.split("-")[0] for duel in duels}) == 10


def test_a_longer_sweep_holds_the_shorter_one_and_another_seed_does_not():
    assert set(names(sweep(5, 20))) < set(names(sweep(5, 60)))
    assert set(names(sweep(5, 20))).isdisjoint(names(sweep(6, 20)))


@pytest.mark.parametrize("suite", FIXED_SUITES)
def test_rows_have_names_and_labels_of_their_own(suite):
    listed = rows(suite)
    assert len(set(names(listed))) == len({row.label for row in listed}) == len(listed)


@pytest.mark.parametrize(
    "duel",
    [
        penalties.concave_duel(SMALL),
        penalties.concave_duel(SMALL, penalty=SCAD, concavity=3.7),
        penalties.sparse_group_duel(SMALL, sparsity=0.05, size=2),
        quantile.quantile_duel(SMALL, tau=0.9),
        quantile.huber_duel(SMALL, delta=0.5),
        generalized.fused_duel(SMALL),
        generalized.fused_duel(SMALL, height=3),
        generalized.trend_duel(60, 1),
        subsets.best_subset_duel(SMALL),
        subsets.forward_duel(SMALL),
    ],
    ids=lambda duel: duel.name,
)
def test_a_score_passes_our_answer_and_fails_a_wrong_one(duel):
    data = duel.data()
    answer = np.asarray(duel.ours.answer(duel.ours.run(data)), float)
    assert duel.error(data, answer) < 2e-4
    assert duel.error(data, np.roll(answer, 1, axis=1)) > 1e-2


def test_a_drawn_duel_can_be_profiled_by_its_name_and_seed():
    duel = next(row for row in sweep(5, 30) if row.name.startswith("best-subset"))
    assert runner(duel.name, seed=5)().coefs.equals(duel.ours.run(duel.data()).coefs)


def test_peers_are_reused_only_for_the_same_seed_and_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "PEERS", tmp_path)
    contender = InPython("peer", len, float)
    duel = Duel("count, 1 × 1", 1, dict, contender, [contender], lambda data, answer: 0)
    rules = Rules(budget=0, reuse_peers=True)
    first, second = fight(duel, rules), fight(duel, rules)
    assert second.reused_peers and not first.reused_peers
    assert second.peers == first.peers
    assert not fight(replace(duel, seed=1), rules).reused_peers
    assert not fight(duel, replace(rules, threads=1)).reused_peers


def test_markdown_has_readable_rows_and_no_targets():
    workload = Workload("binomial", 2_000, 1_000, "ar", task="cv")
    peers = [Entry("glmnet", 2.0, 0.1), Entry("adelie, 2 threads", 1.5, 8.0)]
    won = Race(workload.name, workload.label, 5, Entry("shrinkpath", 0.5, 2e-10), peers, False)
    assert report.markdown({"main": [won]}, {}).split("\n\n")[1].splitlines() == [
        "| workload | shrinkpath | fastest peer | its time | ratio |",
        "|---|---|---|---|---|",
        "| logistic CV, 2,000 × 1,000, AR(0.5) columns | 500 ms (2e-10) | adelie | 1.50 s (8) | 3.0 |",
    ]
    assert "Target 3.5: MISSED" in report.render({"main": [won]}, {}, {"main": 3.5})
