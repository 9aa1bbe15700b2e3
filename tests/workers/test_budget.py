from tabmixer.workers import budget
from tabmixer.workers.budget import EtaSmoother


def test_the_remaining_time_follows_a_noisy_estimate_only_slowly(monkeypatch):
    smoother, shown = EtaSmoother(), []
    for tick in range(300):
        monkeypatch.setattr(budget, "monotonic", lambda now=tick / 5: now)
        shown.append(smoother.update(600 - tick / 5 + (0 if tick == 0 else 300 if tick // 5 % 2 else -300)))
    assert max(abs(remaining - (600 - tick / 5)) for tick, remaining in enumerate(shown)) < 60
    assert EtaSmoother().update(None) is None
