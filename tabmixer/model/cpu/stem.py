"""All that comes before the blocks: the Learner, the noise, the stem and the attention."""

import math

from tabmixer.model.cpu import layout as at
from tabmixer.model.cpu.compiling import helper
from tabmixer.model.cpu.functions import cos, sigmoid
from tabmixer.model.cpu.layers import add_scaled, count, dense, dense_backward, gradient, tile, weight
from tabmixer.model.cpu.vectors import load, store, total, where_positive, zeros
from tabmixer.model.stem import RAMP_END


@helper
def enter(net, bins, least_sigma, sigma_range):
    """From X and NOISE to the first STREAM of each copy."""
    x, learned, flagged = tile(net, at.X, 0), tile(net, at.LEARNED, 0), tile(net, at.FLAGGED, 0)
    flags, has_stem = x[len(tile(net, at.GRID, 0)) :], weight(net, at.STEM + 1, 0).size > 0
    if len(learned):
        _learner(net)
    if has_stem and len(flags):
        for channel in range(len(flagged)):
            store(flagged, channel, zeros())
        dense(net, at.FLAGS, 0, flags, flagged)
    for copy in range(count(net, at.NOISE)):
        noise, grid, lifted = tile(net, at.NOISE, copy), tile(net, at.GRID, copy), tile(net, at.LIFTED, copy)
        for feature in range(len(grid)):
            sigma = least_sigma + (sigma_range * load(learned, feature) if len(learned) else zeros())
            store(grid, feature, load(x, feature) + sigma * load(noise, feature))
        if has_stem:
            _stem(net, bins, copy)
            add_scaled(lifted[: len(lifted) if len(flags) else 0], True, flagged, 1.0)
        else:
            add_scaled(lifted[: len(grid)], False, grid, 1.0)
            add_scaled(lifted[len(grid) :], False, flags, 1.0)
        opening, stream = tile(net, at.OPEN, copy), tile(net, at.STREAM, copy)
        dense(net, at.ATTENTION, 0, lifted, opening)
        for channel in range(len(lifted)):
            share = sigmoid(load(opening, channel))
            store(opening, channel, share), store(stream, channel, share * load(lifted, channel))


@helper
def enter_backward(net, bins, sigma_range):
    dlifted, dgate, dflagged = tile(net, at.DLIFTED, 0), tile(net, at.SPARE, 0), tile(net, at.FLAGGED, 0)
    flags, has_stem = tile(net, at.X, 0)[len(tile(net, at.GRID, 0)) :], weight(net, at.STEM + 1, 0).size > 0
    dgrid, dsigma = tile(net, at.DGRID, 0), tile(net, at.DSIGMA, 0)
    for copy in range(count(net, at.NOISE)):
        lifted, opening, dstream = tile(net, at.LIFTED, copy), tile(net, at.OPEN, copy), tile(net, at.DSTREAM, copy)
        for channel in range(len(lifted)):
            share = load(opening, channel)
            direct = load(dstream, channel) * share
            store(dstream, channel, direct), store(dgate, channel, direct * load(lifted, channel) * (1 - share))
        dense_backward(net, at.ATTENTION, 0, lifted, dgate, dlifted)
        add_scaled(dlifted, True, dstream, 1.0)
        if has_stem:
            _stem_backward(net, bins, copy)
            add_scaled(dflagged[: len(dflagged) if len(flags) else 0], copy > 0, dlifted, 1.0)
        noise, dcopy = tile(net, at.NOISE, copy), dgrid if has_stem else dlifted
        for feature in range(len(dsigma)):
            store(
                dsigma,
                feature,
                load(dcopy, feature) * load(noise, feature) + (load(dsigma, feature) if copy else zeros()),
            )
    if has_stem and len(flags):
        dense_backward(net, at.FLAGS, 0, flags, dflagged, flags[:0])
    if len(dsigma):
        _learner_backward(net, sigma_range)


@helper
def _stem(net, bins, copy):
    grid, lifted = tile(net, at.GRID, copy), tile(net, at.LIFTED, copy)
    waves, ramps = tile(net, at.COSINES, copy), tile(net, at.STEPS, copy)
    frequency, phase = weight(net, at.ANGLE, 0), weight(net, at.ANGLE + 1, 0)
    for feature in range(len(grid)):
        value = load(grid, feature)
        for wave in range(feature, len(waves), len(grid)):
            store(waves, wave, cos(value * frequency[0, wave] + phase[0, wave]))
        for ramp in range(feature, len(ramps), len(grid)):
            store(ramps, ramp, min(RAMP_END, max(-RAMP_END, value * bins[0, ramp] + bins[1, ramp])))
    dense(net, at.STEM, 0, grid, lifted)
    dense(net, at.WAVES, 0, waves, lifted)
    dense(net, at.RAMPS, 0, ramps, lifted)


@helper
def _stem_backward(net, bins, copy):
    """From DLIFTED. DGRID is empty unless there is a Learner."""
    grid, dlifted, dgrid = tile(net, at.GRID, copy), tile(net, at.DLIFTED, 0), tile(net, at.DGRID, 0)
    waves, ramps, dwide = tile(net, at.COSINES, copy), tile(net, at.STEPS, copy), tile(net, at.DWIDE, 0)
    frequency, phase = weight(net, at.ANGLE, 0), weight(net, at.ANGLE + 1, 0)
    dfrequency, dphase = gradient(net, at.ANGLE, 0), gradient(net, at.ANGLE + 1, 0)
    dense_backward(net, at.STEM, 0, grid, dlifted, dgrid)
    if len(waves):
        dense_backward(net, at.WAVES, 0, waves, dlifted, dwide[: len(waves)])
    for feature in range(len(grid)):
        value = load(grid, feature)
        for wave in range(feature, len(waves), len(grid)):
            dangle = load(dwide, wave) * cos(value * frequency[0, wave] + phase[0, wave] + math.pi / 2)
            dfrequency[0, wave] += total(dangle * value)
            dphase[0, wave] += total(dangle)
            if len(dgrid):
                store(dgrid, feature, load(dgrid, feature) + dangle * frequency[0, wave])
    if len(ramps):
        dense_backward(net, at.RAMPS, 0, ramps, dlifted, dwide[: len(ramps) if len(dgrid) else 0])
    for feature in range(len(dgrid)):
        for ramp in range(feature, len(ramps), len(grid)):
            rising = where_positive(RAMP_END - abs(load(ramps, ramp)), load(dwide, ramp), 0)
            store(dgrid, feature, load(dgrid, feature) + rising * bins[0, ramp])


@helper
def _learner(net):
    x = tile(net, at.X, 0)
    for layer in range(3):
        out = tile(net, at.FIRST + layer, 0)
        dense(net, at.LEARNER_0 + 2 * layer, 0, x, out)
        for unit in range(len(out)):
            store(out, unit, max(0, load(out, unit)) if layer < 2 else sigmoid(load(out, unit)))
        x = out


@helper
def _learner_backward(net, sigma_range):
    learned, dout = tile(net, at.LEARNED, 0), tile(net, at.DSIGMA, 0)
    for feature in range(len(dout)):
        share = load(learned, feature)
        store(dout, feature, load(dout, feature) * share * (1 - share) * sigma_range)
    for layer in range(2, 0, -1):
        x = tile(net, at.FIRST + layer - 1, 0)
        dx = tile(net, at.DHIDDEN if layer == 2 else at.DWIDE, 0)[: len(x)]
        dense_backward(net, at.LEARNER_0 + 2 * layer, 0, x, dout, dx)
        for unit in range(len(x)):
            store(dx, unit, where_positive(load(x, unit), load(dx, unit), 0))
        dout = dx
    dense_backward(net, at.LEARNER_0, 0, tile(net, at.X, 0), dout, dout[:0])
