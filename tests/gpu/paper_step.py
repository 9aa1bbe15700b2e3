"""The row of the `steps` benchmark for the paper's model on Human Gene's shape."""

from benchmarks.__main__ import cell
from benchmarks.speed import steps
from benchmarks.speed.shapes import all_shapes
from benchmarks.support import DEVICE, random_data, seconds_in_turn
from tabmixer.model.backend import fastest_backend
from tabmixer.training.fit import Training


def main(shape):
    # First alone, so that this figure stands even if torch.compile fails or runs out of time.
    data, backend = random_data(4 * shape.hyper.batch_size, shape.features, shape.labels), fastest_backend(DEVICE)
    (alone,) = seconds_in_turn(steps.stepper(Training.on_all_rows(*data, shape.hyper, range(steps.FOLDS), backend)))
    print(f"{backend.serving(shape.features)}: {cell(1000 * alone / steps.FOLDS)} ms per step and fold")
    print("; ".join(f"{column}: {cell(value)}" for column, value in steps.measure(shape).items()))


if __name__ == "__main__":
    main(next(shape for shape in all_shapes() if (shape.group, shape.features) == ("paper", 36)))
