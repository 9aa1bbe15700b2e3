import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict

import pandas as pd
import pytest

from tabmixer.cli.main import main
from tabmixer.config import PRESETS, Hyperparameters
from tabmixer.spec.space_file import read_settings
from tests.search.support import Search
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "results" / "README.md", *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_python_examples_run(tmp_path):
    program, environment = "\n".join(blocks(ROOT / "docs" / "python.md", "python")), Search(tmp_path).environment
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert "'kl':" in output
    assert "Winner: trial" in output


@pytest.mark.slow
def test_the_readmes_example_runs(tmp_path):
    readme, environment = ROOT / "README.md", Search(tmp_path).environment
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    lines = [line for block in blocks(readme, "sh") for line in block.splitlines() if line.startswith("tabmixer ")]
    commands = {words[1]: words for words in (shlex.split(line, comments=True) for line in lines)}
    commands["search"] += ["--trials", "2"]
    # It would serve for ever, and has tests of its own.
    commands["dashboard"] += ["--help"]
    for words in commands.values():
        subprocess.check_output([sys.executable, "-m", *words], cwd=tmp_path, env=environment)
    (example,) = blocks(readme, "python")
    subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, env=environment)
    predictions = pd.read_csv(tmp_path / "predictions.csv", index_col="town")
    assert predictions.index.tolist() == ["T301", "T302", "T303"]
    assert predictions[["by_car", "by_train", "by_bike"]].sum(axis=1).tolist() == pytest.approx([1] * 3)
    assert (predictions.idxmax(axis=1) == "by_car").all()


def test_the_space_examples_are_valid(tmp_path):
    for example in (block for page in PAGES for block in blocks(page, "yaml")):
        (tmp_path / "space.yaml").write_text(example)
        assert read_settings(tmp_path / "space.yaml").space.varied


def test_the_tables_give_the_real_defaults(tmp_path):
    page = (ROOT / "docs" / "spaces.md").read_text()
    for name, default in asdict(Hyperparameters()).items():
        assert f"| `{name}` | {default} | {PRESETS['paper'][name]} |" in page
    (tmp_path / "space.yaml").write_text("data: digits")
    for key, default in read_settings(tmp_path / "space.yaml").definition().items():
        assert key.startswith("space.") or f"| `{key}` | {default} |" in page


@pytest.mark.parametrize(
    ("command", "pages"),
    [
        ("search", "runs"),
        ("evaluate", "evaluate runs"),
        ("data", "data"),
        ("predict", "predict"),
        ("refit", "refit data"),
        ("export", "export"),
        ("init", "data runs"),
        ("dashboard", "report"),
    ],
)
def test_every_option_is_documented(capsys, command, pages):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    text = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in pages.split())
    options, documented = (set(re.findall(r"--[a-z-]+", words)) for words in (capsys.readouterr().out, text))
    assert options - documented == {"--help"}


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
