import re
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

from tabmixer import TabMixerRegressor
from tabmixer.cli.main import main
from tests.support import ROOT

RUN = ROOT / "tests" / "formats" / "2"
CATEGORIES = ["None", "NA", "null", "01010", "a\tb", "a\xa0b", "a b", "\tleft", "right\xa0", ""]


def earlier_export(path):
    graph = onnx.helper.make_graph([], "earlier", [], [onnx.helper.make_empty_tensor_value_info("y")])
    onnx.save(onnx.helper.make_model(graph), path)
    return path.read_bytes()


def refusal(capsys, run, out, code=2):
    assert main(["export", str(run), "-o", str(out)]) == code
    return capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*keep_default_na")
def test_the_documented_program_predicts_without_our_package(tmp_path, capfd):
    towns, labels = pd.read_csv(ROOT / "examples" / "towns.csv", index_col="town"), ["by_car", "by_train", "by_bike"]
    towns["kind"] = np.resize(CATEGORIES, len(towns))
    towns.iloc[:5, towns.columns.get_loc(towns.select_dtypes(float).columns[0])] = np.nan
    model = TabMixerRegressor(depth=1, epochs=3, init="random", random_state=0).fit(
        towns.drop(columns=labels), towns[labels]
    )
    model.save(tmp_path / "saved")
    earlier_export(tmp_path / "model.onnx")
    # In a subprocess, since native libraries print their leak reports at exit.
    subprocess.run([sys.executable, "-m", "tabmixer", "export", "saved", "-o", "model.onnx"], cwd=tmp_path, check=True)

    towns.to_csv(tmp_path / "new_rows.csv", na_rep="#N/A")
    (program,) = re.findall("```python\n(.*?)```", (ROOT / "docs" / "export.md").read_text(), re.DOTALL)
    barred = "import sys; sys.modules.update(tabmixer=None, torch=None, onnx=None)\n"
    subprocess.run([sys.executable, "-c", barred + program], cwd=tmp_path, check=True)
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert list(predictions) == labels
    np.testing.assert_allclose(predictions, model.predict(towns), atol=1e-5)
    assert not capfd.readouterr().err


def test_a_bad_destination_is_refused(tmp_path, capsys):
    (tmp_path / "folder.onnx").mkdir()
    assert "must name a .onnx file" in refusal(capsys, RUN, tmp_path / "model.csv")
    assert "must name a .onnx file" in refusal(capsys, RUN, tmp_path / "folder.onnx")
    assert "there is no folder" in refusal(capsys, RUN, tmp_path / "absent" / "model.onnx")


@pytest.mark.parametrize("content", [b"my notes", b"\x08\x01", b"\x08\xff"])
def test_a_file_that_is_no_model_is_kept(tmp_path, capsys, content):
    (out := tmp_path / "model.onnx").write_bytes(content)
    assert "is not an ONNX model" in refusal(capsys, RUN, out)
    assert out.read_bytes() == content


def test_a_failed_export_leaves_the_earlier_one(tmp_path, capsys, monkeypatch):
    earlier = earlier_export(out := tmp_path / "model.onnx")
    assert "cannot load a model" in refusal(capsys, tmp_path / "absent", out)
    monkeypatch.setattr("tabmixer.export.files.MOST_BYTES", 100)
    assert "an ONNX file holds" in refusal(capsys, RUN, out)
    assert out.read_bytes() == earlier
    assert list(tmp_path.iterdir()) == [out]


def test_a_missing_library_names_the_extra(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "'tabmixer[onnx]'" in refusal(capsys, RUN, tmp_path / "model.onnx", code=1)
