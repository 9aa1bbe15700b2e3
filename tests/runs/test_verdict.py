import pytest

from tabmixer.runs.learned import LabelErrors
from tabmixer.runs.summary import Difference, Intervals, MethodScore, Summary
from tabmixer.runs.verdict import CUT_SHORT, verdict


def summary(kl, interval, **baselines):
    def score(kl, interval):
        return MethodScore(test={"kl": kl}, kl_difference=Difference(mean=0, interval_95=interval))

    mean, others = score(2, interval), {name: score(*about) for name, about in baselines.items()}
    return Summary.model_construct(
        test={"kl": kl}, mean_predictor=mean.test, kl_difference=mean.kl_difference, baselines=others
    )


@pytest.mark.parametrize(
    ("kl", "interval", "words"),
    [
        (1, (-2, -0.5), "beats the mean predictor: test KL 1 against 2."),
        (1.9, (-1, 0.5), "is ahead of the mean predictor, though by no more than chance could explain"),
        (2.1, (-1, 0.5), "is behind the mean predictor, though"),
        (1, None, "is ahead of the mean predictor, though on one group, which cannot rule out chance"),
        (3, (0.5, 2), "loses to the mean predictor:"),
    ],
)
def test_the_verdict_is_plain(kl, interval, words):
    assert words in verdict(summary(kl, interval))


def test_a_baseline_that_wins_is_named():
    said = verdict(summary(1, (-2, -0.5), knn=(1.5, (-1, -0.1)), extra_trees=(0.5, (0.1, 1))))
    assert (
        said == "TabMixer loses to the best baseline, extra trees: test KL 1 against 0.5, and 2 for the mean predictor."
    )


@pytest.mark.parametrize(
    ("finished", "expected"),
    [
        (["bfgs_lld"], "the only baseline that finished"),
        (["bfgs_lld", "knn"], "the best of the baselines that finished"),
    ],
)
def test_no_baseline_is_called_the_best_while_another_is_missing(finished, expected):
    result = summary(1, (-2, -0.5), **dict.fromkeys(finished, (1.5, (-1, -0.1))))
    result.missing_baselines = {"extra_trees": CUT_SHORT}
    assert verdict(result).startswith(f"TabMixer beats {expected}, BFGS-LLD: ")
    assert verdict(result).endswith("Missing from this comparison: extra trees (cut short by the time budget).")


@pytest.mark.parametrize(
    ("by_label", "row_count", "expected_end"),
    [
        ([0.6, 0.63, 0.66], 200, "The 90% prediction intervals hold only 63% of the test rows' true shares."),
        ([0.95, 0.72, 0.95], 200, "hold only 72% of the test rows' true shares of 'b'."),
        ([0.95, 0.72, 0.95], 20, "against 2."),
        ([0.87, 0.87, 0.87], 200, "against 2."),
    ],
)
def test_a_shortfall_in_coverage_is_stated(by_label, row_count, expected_end):
    result = summary(1, (-2, -0.5))
    result.intervals = Intervals(nominal=0.9, coverage=sum(by_label) / 3, width=1, constant_width=1, by_label=by_label)
    result.label_errors = LabelErrors.model_construct(labels=["a", "b", "c"])
    result.test_rows = list(range(row_count))
    assert verdict(result).endswith(expected_end)
