import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from tabmixer.cli.main import main
from tabmixer.data.tables.encoding import Encoding
from tabmixer.metrics import score
from tabmixer.model import saving
from tests.data.support import FORMATS, LABELS, TABLE_FORMATS, mixed_frame, numeric_frame, read, write

NUMERIC, MIXED = numeric_frame(), mixed_frame()


class Linear:
    """Stands in for a trained model, and gives a row the same answer in any batch."""

    def __init__(self, data):
        self.encoding, self.mean_degrees = Encoding.fit(data, np.arange(len(data.X))), data.D.mean(0)
        self.weights = np.random.default_rng(0).normal(size=(len(self.encoding.feature_names), data.D.shape[1]))
        self.expected, self.batches = self._mean(self.encoding.of_dataset(data.X)), []

    def predict_encoded(self, X, spread):
        self.batches.append(len(X))
        return self._mean(X), self._mean(X) / 8 if spread else None

    def _mean(self, X):
        return softmax((X[:, :, None] * self.weights).sum(1), axis=1)


@pytest.fixture
def trained(tmp_path, monkeypatch):
    def trained(frame, suffix="csv", **options):
        model = Linear(read(write(frame, tmp_path / f"train.{suffix}"), **options))
        monkeypatch.setattr(saving, "load_model", lambda _: model)
        return model

    monkeypatch.chdir(tmp_path)
    return trained


@pytest.fixture
def predict(tmp_path, capsys):
    def predict(frame, *arguments, suffix="csv", code=0):
        rows = write(frame, tmp_path / f"rows.{suffix}")
        assert main(["predict", "run", str(rows), "-o", "out.csv", *arguments]) == code
        return "".join(capsys.readouterr())

    return predict


def output():
    text = pd.read_csv("out.csv", dtype=object)
    return text.astype({name: float for name in text if name.startswith("label")})


@pytest.mark.parametrize("training", ["csv", "mat"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_predictions(trained, predict, training, suffix):
    model = trained(NUMERIC, training)
    options = ["--labels", "label_*"] if training == "mat" and suffix in TABLE_FORMATS else []
    assert "intersection" in predict(NUMERIC, *options, suffix=suffix)
    assert tuple(output().columns) == model.encoding.label_names
    np.testing.assert_array_equal(output(), model.expected)


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_columns_are_matched_by_name_and_ids_carried(trained, predict, suffix):
    model = trained(MIXED, group="patient")
    rows = MIXED.drop(columns=LABELS).iloc[:, ::-1].rename(columns={"body mass": " Body_Mass"}).assign(remark="x")
    said = predict(rows, "--spread", suffix=suffix)
    assert list(output().columns) == ["patient", "id", *LABELS, *(f"{label}_spread" for label in LABELS)]
    assert list(output().id) == list(MIXED.id)
    np.testing.assert_array_equal(output().iloc[:, 2:], np.hstack([model.expected, model.expected / 8]))
    assert "Filled in 2 missing values" in said
    assert "metric" not in said


def test_a_large_file_is_streamed_and_scored_as_a_whole(trained, predict):
    model, large = trained(NUMERIC), pd.concat([NUMERIC] * 3000, ignore_index=True)
    baseline = np.tile(model.mean_degrees, (30, 1))
    for suffix in "csv", "parquet":
        model.batches.clear()
        lines = [line.split()[:3] for line in predict(large, suffix=suffix).splitlines()]
        assert max(model.batches) < sum(model.batches) == len(large)
        np.testing.assert_array_equal(output(), np.tile(model.expected, (3000, 1)))
        for name, value in score(NUMERIC[LABELS], model.expected).items():
            assert [name, f"{value:.5g}", f"{score(NUMERIC[LABELS], baseline)[name]:.5g}"] in lines


def test_bad_or_absent_labels_cost_only_the_scores(trained, predict):
    trained(NUMERIC)
    rows = NUMERIC.copy()
    rows.loc[:8, LABELS], rows.loc[9, LABELS] = np.nan, 0
    said = predict(rows)
    assert "On 20 rows" in said
    rows.loc[20, "label_joy"] = -1
    assert "No metrics: row 22, column 'label_joy' is -1" in predict(rows)
    assert "No metrics: found 2 labels, and the model has 3" in predict(rows.drop(columns="label_joy"))
    assert len(output()) == 30


def test_unseen_categories_are_counted(trained, predict):
    trained(MIXED, group="patient")
    assert "10 text values that the model does not know: 'colour'" in predict(MIXED.replace("red", "pink"))


def test_names_and_ids_stay_text_in_a_spreadsheet(trained, predict):
    frame = NUMERIC.rename(columns={"label_joy": "=joy"})
    trained(frame, labels=("=joy", "label_*"))
    predict(frame[:4].assign(remark=["=1+1", 'a,"b"\nc', "-5", None]), "--keep", "remark")
    with open("out.csv", newline="") as file:  # noqa: PTH123
        header, *rows = csv.reader(file)
    assert header[:2] == ["remark", "'=joy"]
    assert [row[0] for row in rows] == ["'=1+1", 'a,"b"\nc', "-5", ""]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (NUMERIC.drop(columns=["age", "dose"]), [], "missing: 'age', 'dose'"),
        (NUMERIC.assign(dose=[1] * 29 + ["high"]), [], "row 31, column 'dose' is 'high'"),
        (NUMERIC, ["-o", "rows.csv"], "would be overwritten"),
        (NUMERIC, ["-o", "out.xlsx"], ".csv or .tsv"),
        (NUMERIC, ["-o", "gone/out.csv"], "no folder"),
        (NUMERIC, ["--keep", "label_joy"], "two columns named 'label_joy'"),
        (NUMERIC.rename(columns=str.upper), ["--keep", "label_joy"], "two columns named 'label_joy'"),
        (NUMERIC.assign(**{"=a": 1, "'=a": 2}), ["--keep", "*=a"], "two columns named"),
        (NUMERIC.assign(dose=[0.5] * 29 + ["2,896"]), [], "ambiguous: it could be 2896 or 2.896"),
    ],
)
def test_a_refusal_leaves_the_old_output(trained, predict, tmp_path, rows, arguments, message):
    trained(NUMERIC)
    (tmp_path / "out.csv").write_text("old")
    assert message in predict(rows, *arguments, code=2)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_a_model_without_names_needs_the_right_number_of_columns(trained, predict):
    model = trained(NUMERIC, "mat")
    assert "takes 3 features, here by position, but there are 6" in predict(NUMERIC, code=2)
    assert "by position" in predict(NUMERIC.drop(columns=LABELS).assign(id=MIXED.id))
    np.testing.assert_array_equal(output().drop(columns="id"), model.expected)


def test_reading_and_writing_load_neither_ray_nor_scikit_learn():
    code = "import sys, tabmixer.cli.prediction; print({'ray', 'optuna', 'sklearn'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def predicted(content, *arguments, code=0):
    Path("new.csv").write_text(content)
    assert main(["predict", "run", "new.csv", "-o", "out.csv", *arguments]) == code
    return None if code else output()


def test_a_header_of_numbers_is_matched_by_name(trained, capsys):
    frame = NUMERIC.rename(columns={"age": "400", "body mass": "410", "dose": "420.5"})
    model = trained(frame)
    np.testing.assert_array_equal(predicted(frame.iloc[:2, 2::-1].to_csv(index=False)), model.expected[:2])
    predicted("400,410,430\n1,2,3\n", code=2)
    assert "missing: '420.5'" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "values"), [("body mass", [1.5, 2.5]), ("crop", ["winter wheat", "wild oat"])])
def test_a_single_column_is_not_split(trained, name, values):
    model, content = trained(NUMERIC[LABELS].assign(**{name: values * 15})), "\n".join(map(str, [name, *values]))
    np.testing.assert_array_equal(predicted(content.replace(".", ",")), model.expected[:2])


def test_new_rows_take_what_they_leave_open_from_the_training_file(trained):
    frame = NUMERIC[LABELS].assign(
        day=[f"{n}/03/2021" for n in range(1, 31)], people=[f"{n},896" for n in range(1, 31)]
    )
    model = trained(frame)
    np.testing.assert_array_equal(predicted('day,people\n2/03/2021,"2,896"\n'), model.expected[[1]])
    np.testing.assert_array_equal(predicted("day,people\n2021-03-20,20896\n"), model.expected[[19]])


@pytest.mark.parametrize("name", ["Total", "All farms"])
def test_a_total_row_is_refused_as_in_training(trained, predict, name):
    frame = NUMERIC.assign(farm=[f"f{n}" for n in range(30)]).iloc[:, ::-1]
    trained(frame)
    assert "row 32" in predict(pd.concat([frame, NUMERIC.sum().to_frame().T.assign(farm=name)]), code=2)


def test_the_output_keeps_its_link_and_its_permissions(trained, predict, tmp_path):
    trained(NUMERIC)
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "out.csv").symlink_to("private.csv")
    predict(NUMERIC)
    assert (len(pd.read_csv("private.csv")), (tmp_path / "private.csv").stat().st_mode & 0o777) == (30, 0o600)


def test_the_metrics_are_weighted_where_the_file_has_the_weights(trained, predict, monkeypatch):
    monkeypatch.setattr("tabmixer.data.readers.parquet.rows_per_chunk", lambda _: 7)
    frame = NUMERIC.assign(people=np.arange(1, 31) ** 2 * 1e305, year=np.arange(30))
    model = trained(frame, weight="people", time_column="year")
    weighted, plain = (score(frame[LABELS], model.expected, weights)["kl"] for weights in (frame.people, None))
    shown = predict(frame, suffix="parquet")
    assert ("weighted by 'people'" in shown, f"{weighted:.5g}" in shown, len(model.batches)) == (True, True, 5)
    assert list(output().columns) == ["people", "year", *LABELS]
    assert "No metrics: row 2, column 'people' is -1" in predict(frame.assign(people=-1))
    shown = predict(frame.drop(columns="people"))
    assert ("each counts the same" in shown, f"{plain:.5g}" in shown) == (True, True)
    np.testing.assert_array_equal(output()[LABELS], model.expected)


@pytest.mark.parametrize(("arguments", "row_count"), [([], 8), (["--spread"], 4)])
def test_chunks_are_sized_by_the_output_width(trained, predict, monkeypatch, arguments, row_count):
    frame = MIXED.assign(people=np.arange(1, 31))
    model = trained(frame, group="patient", weight="people")
    expected = predict(frame, *arguments), Path("out.csv").read_text()
    model.batches.clear()
    monkeypatch.setattr("tabmixer.cli.prediction._MAX_OUTPUT_VALUE_COUNT", 24)
    assert (predict(frame, *arguments), Path("out.csv").read_text()) == expected
    assert max(model.batches) == row_count
    model.batches.clear()
    monkeypatch.setattr(model, "_mean", lambda X: np.full((len(X), 3), np.nan if len(model.batches) == 3 else 1 / 3))
    assert f"row {2 + 2 * row_count} is so far" in predict(frame, *arguments, code=2)


def test_chunks_are_sized_by_the_one_hot_width(trained, predict):
    frame = numeric_frame(1500).assign(shop=[f"s{index % 600}" for index in range(1500)])
    model = trained(frame, text=("shop",))
    predict(frame)
    assert model.batches == [1000, 500]
    np.testing.assert_array_equal(output(), model.expected)
