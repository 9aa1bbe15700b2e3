"""The two kernels, each for one member. No size is known at compile time, so every model shares them."""

import numpy as np

from tabmixer.model.cpu import layout as at
from tabmixer.model.cpu.blocks import lm_residual, lm_residual_backward
from tabmixer.model.cpu.compiling import helper, kernel
from tabmixer.model.cpu.functions import exp
from tabmixer.model.cpu.layers import add_scaled, count, dense, dense_backward, tile
from tabmixer.model.cpu.stem import enter, enter_backward
from tabmixer.model.cpu.vectors import LANES, load, store, where_positive, zeros


@kernel
def network(weights, gradient, workspace, places, rounded, bins, numbers, x, noise, degrees, shares):
    """With an empty `gradient`, fills `degrees` with the logits. Otherwise adds the gradient of the loss against them.

    x: (rows, features). noise: (rows or 1, copies, numeric). degrees: (rows, labels). shares: (rows, 1).
    """
    _by_tiles((weights, gradient, workspace, places, rounded), bins, numbers, x, noise, degrees, shares)


@helper
def _by_tiles(net, bins, numbers, x, noise, degrees, shares):
    training = len(net[1]) > 0
    least_sigma, sigma_range, alpha, beta = numbers[0], numbers[1], numbers[2], numbers[3]
    copies, depth = count(net, at.NOISE), count(net, at.CONV)
    pooled, logits = tile(net, at.POOLED, 0), tile(net, at.LOGITS, 0)
    for first in range(0, len(x), LANES):
        rows = slice(first, first + LANES)
        _into_lanes(x[rows, :], tile(net, at.X, 0))
        for copy in range(copies):
            own = tile(net, at.NOISE, copy)
            if len(noise) > 1:
                _into_lanes(noise[rows, copy, :], own)
            elif first == 0:
                for feature in range(len(own)):
                    store(own, feature, zeros() + noise[0, copy, feature])
        enter(net, bins, least_sigma, sigma_range)
        for block in range(depth):
            lm_residual(net, block)
        for copy in range(copies):
            add_scaled(pooled, copy > 0, tile(net, at.STREAM, depth * copies + copy), 1 / copies)
        dense(net, at.SQUEEZE, 0, pooled, logits)
        if not training:
            for row in range(min(LANES, len(x) - first)):
                for label in range(len(logits)):
                    degrees[np.uintp(first + row), np.uintp(label)] = logits[np.uintp(label), np.uintp(row)]
            continue
        _into_lanes(degrees[rows, :], tile(net, at.TRUTH, 0))
        _into_lanes(shares[rows, :], tile(net, at.SHARES, 0))
        _loss_backward(logits, tile(net, at.TRUTH, 0), load(tile(net, at.SHARES, 0), 0), alpha, beta)
        dense_backward(net, at.SQUEEZE, 0, pooled, logits, pooled)
        for copy in range(copies):
            add_scaled(tile(net, at.DSTREAM, copy), False, pooled, 1 / copies)
        for block in range(depth - 1, -1, -1):
            lm_residual_backward(net, block)
        enter_backward(net, bins, sigma_range)


@kernel
def adamw(weights, gradient, momentum, variance, average, numbers):
    """One step, which also moves the average toward the weights, and clears the gradient."""
    kept, step_size, variance_scale = np.float32(numbers[0]), np.float32(numbers[1]), np.float32(numbers[2])
    newest, rate_1, rate_2 = np.float32(numbers[3]), np.float32(numbers[4]), np.float32(numbers[5])
    epsilon = np.float32(numbers[6])
    for i in range(len(weights)):
        g, gradient[i] = gradient[i], 0
        momentum[i] = m = momentum[i] + rate_1 * (g - momentum[i])
        variance[i] = v = variance[i] + rate_2 * (g * g - variance[i])
        weights[i] = w = kept * weights[i] - step_size * m / (np.sqrt(v) * variance_scale + epsilon)
        average[i] += newest * (w - average[i])


@helper
def _into_lanes(rows, out):
    """out = rows.T, with zeros in the lanes beyond them."""
    for column in range(len(out)):
        store(out, column, zeros())
        for row in range(len(rows)):
            out[np.uintp(column), np.uintp(row)] = rows[np.uintp(row), np.uintp(column)]


@helper
def _loss_backward(logits, truth, shares, alpha, beta):
    """Replaces the logits with the gradient of α L1 + β KL at them."""
    highest, mass, pull = load(logits, 0), zeros(), zeros()
    for label in range(len(logits)):
        highest = max(highest, load(logits, label))
    for label in range(len(logits)):
        store(logits, label, exp(load(logits, label) - highest))
        mass += load(logits, label)
    for label in range(len(logits)):
        p = load(logits, label) / mass
        store(logits, label, p)
        pull += where_positive(p - load(truth, label), p, 0 - p)
    for label in range(len(logits)):
        p, d = load(logits, label), load(truth, label)
        store(logits, label, shares * (alpha * (where_positive(p - d, p, 0 - p) - p * pull) + beta * (p - d)))
