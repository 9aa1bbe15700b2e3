"""The saved model's intervals: calibrated on held-out search rows, and then tried on the test rows."""

import numpy as np

from tabmixer.calibration import MAX_RAMP_COUNT, Calibration, HeldOutPredictions, covered
from tabmixer.data.dataset import Array
from tabmixer.runs.summary import Intervals
from tabmixer.search.rows import SearchRows, SplitData

_NOMINAL = 0.9


def calibrated(rows: SearchRows, held_out: Array, max_ramp_count: int = MAX_RAMP_COUNT) -> Calibration:
    predictions = HeldOutPredictions(rows.judged(), held_out, rows.fold_of)
    return predictions.calibrate(
        rows.X, rows.D, rows.groups, rows.weights, rows.times, len(rows.test_X), max_ramp_count
    )


def intervals_on_test_rows(
    calibration: Calibration, data: SplitData, held_out: Array, predicted: Array
) -> Intervals | None:
    if not len(data.test_D):
        return None
    ours, constant = (
        one.intervals(data.rows.test_X, predicted, _NOMINAL)
        for one in (calibration, calibrated(data.rows, held_out, max_ramp_count=0))
    )
    by_label, width, constant_width = (
        np.average(values, 0, data.test_weights)
        for values in (covered(data.test_D, *ours), np.ptp(ours, 0), np.ptp(constant, 0))
    )
    return Intervals(
        nominal=_NOMINAL,
        coverage=by_label.mean(),
        width=width.mean(),
        constant_width=constant_width.mean(),
        by_label=by_label.tolist(),
    )
