import csv
import io
import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from tabmixer.cli.closing import print_tables
from tabmixer.config import Hyperparameters
from tabmixer.evaluation.methods import MEAN, Method, under_noise
from tabmixer.evaluation.protocol import Score
from tabmixer.evaluation.statistics import corrected_paired_test, forward_paired_test
from tabmixer.evaluation.tables import score_table
from tabmixer.metrics import METRICS
from tabmixer.training.final import Recipe


def table(title="ours", optimistic=False):
    method = Method(title, "knn", optimistic)
    values = {method.key: [0.1, 0.3], MEAN.key: [0.3, 0.5]}
    scores = {key: [Score(dict.fromkeys(METRICS, v), 2.0, "a CPU") for v in folds] for key, folds in values.items()}
    return score_table(
        title, scores, [method, Method("failed", "lalot"), MEAN], partial(corrected_paired_test, folds=2)
    )


@given(st.integers(0, 999), st.integers(2, 10), st.integers(1, 10))
def test_the_corrected_test_is_students_with_a_wider_variance(seed, folds, repeats):
    differences = np.random.default_rng(seed).normal(0.5, 1, folds * repeats)
    plain = stats.ttest_1samp(differences, 0)
    shrunk = plain.statistic / np.sqrt(1 + len(differences) / (folds - 1))
    assert corrected_paired_test(differences, folds) == pytest.approx(2 * stats.t.sf(abs(shrunk), plain.df))
    assert corrected_paired_test(differences, folds) >= plain.pvalue


def test_equal_scores_are_no_evidence():
    assert corrected_paired_test(np.zeros(5), 5) == 1


def test_the_best_is_bold_in_each_metrics_direction():
    lines = re.sub(" +", " ", table().markdown("tabmixer evaluate")).splitlines()
    low, high = "0.2000 ± 0.1414", "0.4000 ± 0.1414"
    assert f"| ours | {f'**{low}** | ' * 4}{low} | {low} | -50.0% | < 0.001 | | |".replace("<", r"\<") in lines
    assert f"| mean predictor | {f'{high} | ' * 4}**{high}** | **{high}** | | | +100.0% | \\< 0.001 |" in lines
    assert "Hardware: a CPU. Time: 8 s, summed over the folds." in lines
    assert r"ours & \textbf{0.2000 $\pm$ 0.1414} & " in table().latex("")
    ours, mean = csv.DictReader(io.StringIO(table().csv()))
    assert (float(ours["kl_mean"]), float(ours["kl_std"]), mean["kl_p"]) == (0.2, pytest.approx(0.02**0.5), "")


def test_an_optimistic_method_is_marked_in_every_format():
    marked, plain = table(optimistic=True), table()
    assert r"| ours \*  " in marked.markdown("")
    assert "Optimistic" in marked.latex("")
    assert "ours,True" in marked.csv()
    assert "Optimistic" not in plain.markdown("") + plain.latex("")


def test_names_stay_text():
    odd = table("=1+1|<b>\\input{x}%\n_")
    assert "\n\"'=1+1" in odd.csv()
    assert r"| =1+1\|\<b\>\\input{x}% \_ |" in odd.markdown("")
    assert r"=1+1\textbar{}$<$b$>$\textbackslash{}input\{x\}\% \_ &" in odd.latex("a\n\\input{y}")
    assert odd.latex("a\n\\input{y}").startswith("% a \\input{y}\n")


def test_repeats_of_a_few_groups_claim_no_difference_that_is_not_there():
    """Each of five groups is a fold, so ten repeats give the same five differences ten times."""
    draws = np.random.default_rng(0).normal(size=(2000, 5))
    assert 0.03 < np.mean([corrected_paired_test(np.tile(draw, 10), 5, units=5) < 0.05 for draw in draws]) < 0.07


def test_repeats_in_time_order_add_no_evidence():
    differences = np.array([0.3, -0.1, 0.2, 0.4])
    assert forward_paired_test(np.tile(differences, 10), 4) == pytest.approx(corrected_paired_test(differences, 4))


def test_autocorrelated_folds_claim_no_difference_that_is_not_there():
    series = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(500, 40)))[:, 20:]
    assert np.mean([forward_paired_test(differences, 20) < 0.05 for differences in series]) < 0.07
    assert np.mean([corrected_paired_test(differences, 20) < 0.05 for differences in series]) > 0.1


def test_methods_are_tested_against_ours_or_else_the_best_and_variants_against_their_originals():
    ours, second = (Method(f"ours {epochs}", Recipe(Hyperparameters(), epochs)) for epochs in (1, 2))
    others = [Method("kNN", "knn"), Method("trees", "extra_trees"), MEAN]
    methods, rng = [others[0], ours, second, under_noise(second)[0], *others[1:]], np.random.default_rng(0)
    kl = {method.key: level + rng.random(6) for method, level in zip(methods, [2, 2, 3, 4, 1, 5], strict=True)}
    scores = {key: [Score(dict.fromkeys(METRICS, v), 1, "") for v in values] for key, values in kl.items()}
    test = partial(corrected_paired_test, folds=3)
    records = score_table("", scores, methods, test).records
    assert [record["reference"] for record in records] == ["ours 1"] * 3 + ["ours 2"] + ["ours 1"] * 2
    assert [record["kl_p_reference"] for record in records[:2]] == [test(kl[others[0].key] - kl[ours.key]), None]
    assert "The reference is trees, which has the lowest KL." in score_table("", scores, others, test).notes


@pytest.mark.parametrize("width", [60, 80, 200])
def test_the_terminal_shows_every_deviation_on_one_line(width, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_tables({"comparison": table()}, tmp_path)
    shown = capsys.readouterr().out
    assert shown.count("0.2000 ± 0.1414") == shown.count("0.4000 ± 0.1414") == 6
    assert re.search(r"-50.0% .*< 0.001", shown)
