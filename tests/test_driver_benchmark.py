import subprocess

from benchmarks.speed import driver


def test_without_the_git_history_the_release_is_skipped_with_a_reason(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    monkeypatch.setattr(driver, "ROOT", tmp_path)
    assert "lacks the git history" in driver._extract_release(tmp_path / "release")
