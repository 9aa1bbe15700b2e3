"""Intervals and row weights as users reach them: through the estimator, a saved model and `predict`."""

import numpy as np
import pandas as pd
import pytest

from tabmixer import TabMixerRegressor, load
from tabmixer.calibration import covered
from tabmixer.cli.main import main
from tabmixer.metrics import kl
from tests.support import ROOT, make_data

SMALL = {"depth": 1, "width": 8, "learning_rate": 0.03, "random_state": 0}
X, D = (
    pd.DataFrame(values, columns=list(names)) for values, names in zip(make_data(1500, 3), ("abc", "wxyz"), strict=True)
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    TabMixerRegressor(**SMALL).fit(X[:300], D[:300]).save(folder := tmp_path_factory.mktemp("model"))
    return folder


def predict(model, tmp_path, *arguments, rows=None):
    (X.join(D)[300:] if rows is None else rows).to_csv(tmp_path / "rows.csv", index=False)
    return main(["predict", str(model), str(tmp_path / "rows.csv"), "-o", str(tmp_path / "out.csv"), *arguments])


@pytest.mark.slow
def test_a_saved_model_covers_new_rows_from_python_and_from_the_command_line(saved, tmp_path, capsys):
    low, high = load(saved).set_output(transform="pandas").predict_interval(X[300:], coverage=0.8)
    assert (list(low), high.index[0]) == (list(D), 300)
    share = covered(D[300:].to_numpy(), low.to_numpy(), high.to_numpy()).mean()
    assert share == pytest.approx(0.8, abs=0.06)

    assert predict(saved, tmp_path, "--interval", "0.8", "--spread") == 0
    assert f"The 80% intervals hold {share:.1%} of the true degrees." in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written)[3:12] == ["z", *(f"{label}_spread" for label in D), "w_low", "w_high", "x_low", "x_high"]
    np.testing.assert_allclose([written.filter(like="_low"), written.filter(like="_high")], [low, high], atol=1e-6)


@pytest.mark.slow
def test_a_kept_column_cannot_take_an_intervals_name(saved, tmp_path, capsys):
    assert predict(saved, tmp_path, "--interval", "0.9", "--keep", "w_low", rows=X.assign(w_low=1)) == 2
    assert "two columns named 'w_low'" in capsys.readouterr().err


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.1, float("nan")])
def test_a_coverage_that_is_no_share_is_refused(tmp_path, capsys, coverage):
    assert predict("absent", tmp_path, f"--interval={coverage}") == 2
    assert "--interval must be a share between 0 and 1, such as 0.9" in capsys.readouterr().err
    with pytest.raises(ValueError, match="coverage must be a share"):
        load(ROOT / "tests/formats/2").predict_interval(X, coverage)


def test_a_model_without_calibration_gives_the_remedy(tmp_path, capsys):
    with pytest.raises(ValueError, match=r"a fixed number of epochs. Fit it again with epochs=None"):
        TabMixerRegressor(**SMALL, epochs=1).fit(X[:20], D[:20]).predict_interval(X)
    assert predict(ROOT / "tests/formats/2-table", tmp_path, "--interval", "0.9") == 2
    assert "'tabmixer refit RUN_DIR" in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.slow
def test_weights_decide_what_is_learnt_and_what_is_covered():
    light = np.arange(300) % 2 == 1
    spoilt = np.where(light[:, None], [1.0, 0, 0, 0], D[:300])
    model = TabMixerRegressor(**SMALL).fit(X[:300], spoilt, sample_weight=np.where(light, 1e-6, 1))
    assert -model.score(X[300:], D[300:]) < kl(D.to_numpy(), D.to_numpy().mean(0)).mean() / 4
    assert covered(D[300:].to_numpy(), *model.predict_interval(X[300:])).mean() == pytest.approx(0.9, abs=0.07)
    np.testing.assert_allclose(model.model_.mean_degrees, D[:300:2].mean(), atol=1e-5)


@pytest.mark.slow
def test_in_time_order_only_the_later_rows_calibrate():
    model = TabMixerRegressor(**SMALL).fit(X[:60], D[:60], times=np.arange(60))
    assert model.model_.calibration.rows == [30]


def test_a_weighted_score_is_that_of_repeated_rows_and_bad_weights_are_named():
    model, counts = TabMixerRegressor(**SMALL, epochs=1).fit(X[:20], D[:20]), np.arange(20) % 4
    repeated = np.repeat(np.arange(20), counts)
    assert model.score(X[:20], D[:20], counts) == pytest.approx(model.score(X.iloc[repeated], D.iloc[repeated]))
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match=r"row 1, .*sample_weight.*cannot be negative"):
            method(X[:20], D[:20], sample_weight=counts - 1)
        with pytest.raises(ValueError, match="sample_weight"):
            method(X[:20], D[:20], sample_weight=counts[:5])


@pytest.mark.slow
def test_the_estimator_calibrates_by_group():
    rows = np.arange(30).repeat(5)
    model = TabMixerRegressor(**SMALL).fit(X.iloc[rows], D.iloc[rows], groups=rows)
    assert model.model_.calibration.rows < 50
