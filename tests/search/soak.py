"""`make soak`: kills one search again and again, at random moments, and checks that nothing is ever lost."""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tabmixer import load
from tests.search.support import SPACE, Search, wait_until, workers

KILLS = 30
MOMENTS = {
    "start-up": lambda search, target: time.sleep(random.uniform(0, 6)) is None,
    "search": lambda search, target: search.count("COMPLETE", "PRUNED") >= target - random.randint(2, 5),
    "confirmation": lambda search, target: search.count("COMPLETE", "PRUNED") == target,
    "results": lambda search, target: search.count("COMPLETE", "PRUNED") == target and len(search.processes()) <= 1,
}


def kill_once(search, target, moment):
    """Whether the kill found the driver still running, and how long its other processes outlived it."""
    with search.started("--trials", target) as driver:
        if moment == "search" and random.random() < 0.5:
            wait_until(lambda: search.count("COMPLETE", "PRUNED") >= target - 5 or driver.poll() is not None)
            for process in workers(search)[:1]:
                with suppress(psutil.Error):
                    process.kill()
        wait_until(lambda: MOMENTS[moment](search, target) or driver.poll() is not None)
        time.sleep(random.uniform(0, 0.05 if moment == "results" else 0.3))
        driver.kill()
        assert driver.wait() in (0, -signal.SIGKILL), driver.stderr.read()
    killed_at = time.monotonic()
    wait_until(lambda: not search.processes())
    return driver.returncode != 0, time.monotonic() - killed_at


def main(folder):
    search = Search(folder, SPACE.replace("2, max_epochs: 18", "6, max_epochs: 54"))
    kept, kills, lingering = {}, Counter(), 0
    while kills.total() < KILLS:
        moment = random.choice(list(MOMENTS))
        landed, seconds = kill_once(search, len(kept) + 6, moment)
        kills[moment] += landed
        lingering = max(lingering, seconds)
        finished = search.finished() if (search.out / "study.db").exists() else {}
        assert kept.items() <= finished.items(), "a finished trial was lost"
        assert len(finished) <= len(kept) + 6
        if (search.out / "summary.json").exists():
            assert search.summary()["test"]["kl"] > 0 < load(search.out).n_features_in_
        kept = finished
        print(
            f"kill {kills.total()} in {moment}: {len(kept)} trials; the last process went after {seconds:.1f} s",
            flush=True,
        )
    search.run("--trials", len(kept) + 6)
    search.assert_whole(len(kept) + 6, kept)
    assert search.has_the_model_of(search.summary())
    print(f"{dict(kills)}: all {len(kept) + 6} trials kept, with {search.count('FAIL')} retries")
    print(f"no process outlived its driver by more than {lingering:.1f} s")
    print("1 passed, 0 failed")


if __name__ == "__main__":
    random.seed(int(sys.argv[1]) if sys.argv[1:] else 0)
    with tempfile.TemporaryDirectory() as temp:
        main(Path(temp))
