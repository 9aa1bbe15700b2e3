"""The LMResidual block, y = x + ReLU(Conv3x3(x)) ⊙ MLP(LayerNorm(x)). Each copy of the rows has a tile of its own."""

from tabmixer.model.cpu import layout as at
from tabmixer.model.cpu.compiling import helper
from tabmixer.model.cpu.functions import gelu_and_slope
from tabmixer.model.cpu.layers import count, dense, dense_backward, gradient, tile, weight
from tabmixer.model.cpu.vectors import load, root, store, total, where_positive, zeros


@helper
def lm_residual(net, block):
    copies, taps, tap_bias = count(net, at.NOISE), weight(net, at.CONV, block), weight(net, at.CONV + 1, block)[0, 0]
    for copy in range(copies):
        own = block * copies + copy
        x, y = tile(net, at.STREAM, own), tile(net, at.STREAM, own + copies)
        gate, mlp = tile(net, at.GATE, own), tile(net, at.MLP, own)
        _layer_norm(net, block, x)
        _hidden_layer(net, block, own)
        dense(net, at.DOWN, block, tile(net, at.GELU, own), mlp)
        for feature in range(len(x)):
            store(gate, feature, zeros() + tap_bias)
        for row in range(max(0, 1 - copy), min(3, copies + 1 - copy)):
            left, middle, right = taps[0, 3 * row], taps[0, 3 * row + 1], taps[0, 3 * row + 2]
            _add_convolution(gate, tile(net, at.STREAM, own + row - 1), left, middle, right)
        for feature in range(len(x)):
            store(y, feature, load(x, feature) + max(0, load(gate, feature)) * load(mlp, feature))


@helper
def lm_residual_backward(net, block):
    """DSTREAM holds the gradient at the block's output, and afterwards that at its input."""
    copies, dhidden, dz = count(net, at.NOISE), tile(net, at.DHIDDEN, 0), tile(net, at.SPARE, 0)
    for copy in range(copies):
        own = block * copies + copy
        gate, mlp, slope = tile(net, at.GATE, own), tile(net, at.MLP, own), tile(net, at.SLOPE, own)
        dy, dconv = tile(net, at.DSTREAM, copy), tile(net, at.DCONV, copy)
        for feature in range(len(dy)):
            d, opening = load(dy, feature), load(gate, feature)
            store(dconv, feature, where_positive(opening, d * load(mlp, feature), 0))
            store(mlp, feature, d * max(0, opening))
        inverse_std = _layer_norm(net, block, tile(net, at.STREAM, own))
        if count(net, at.GELU) < count(net, at.GATE):
            _hidden_layer(net, block, own)
        dense_backward(net, at.DOWN, block, tile(net, at.GELU, own), mlp, dhidden)
        for unit in range(len(dhidden)):
            store(dhidden, unit, load(dhidden, unit) * load(slope, unit))
        dense_backward(net, at.UP, block, tile(net, at.Z, 0), dhidden, dz)
        _layer_norm_backward(net, block, inverse_std, dz, dy)
    for copy in range(copies):
        for row in range(max(0, 1 - copy), min(3, copies + 1 - copy)):
            _convolution_backward(net, block, copy, row)


@helper
def _hidden_layer(net, block, own):
    gelu, slope = tile(net, at.GELU, own), tile(net, at.SLOPE, own)
    dense(net, at.UP, block, tile(net, at.Z, 0), gelu)
    if len(net[1]):
        for unit in range(len(gelu)):
            value, rise = gelu_and_slope(load(gelu, unit))
            store(gelu, unit, value), store(slope, unit, rise)
    else:
        for unit in range(len(gelu)):
            store(gelu, unit, gelu_and_slope(load(gelu, unit))[0])


@helper
def _layer_norm(net, block, x):
    """Fills NORMALISED and Z, and returns 1 / the standard deviation."""
    scale, shift = weight(net, at.NORM, block), weight(net, at.NORM + 1, block)
    normalised, z, mean, variance = tile(net, at.NORMALISED, 0), tile(net, at.Z, 0), zeros(), zeros()
    for feature in range(len(x)):
        mean += load(x, feature)
    mean *= 1 / len(x)
    for feature in range(len(x)):
        centred = load(x, feature) - mean
        variance += centred * centred
    # The last term makes NaN of a variance that overflowed, which would otherwise pass as a row of zeros.
    inverse_std = 1 / root(variance * (1 / len(x)) + 1e-5) + 0 * variance
    for feature in range(len(x)):
        value = (load(x, feature) - mean) * inverse_std
        store(normalised, feature, value)
        store(z, feature, value * scale[0, feature] + shift[0, feature])
    return inverse_std


@helper
def _layer_norm_backward(net, block, inverse_std, dz, dx):
    """Adds to `dx`."""
    scale, dscale, dshift = (
        weight(net, at.NORM, block),
        gradient(net, at.NORM, block),
        gradient(net, at.NORM + 1, block),
    )
    normalised, mean, covariance = tile(net, at.NORMALISED, 0), zeros(), zeros()
    for feature in range(len(dz)):
        d, value = load(dz, feature), load(normalised, feature)
        dscale[0, feature] += total(d * value)
        dshift[0, feature] += total(d)
        d *= scale[0, feature]
        mean, covariance = mean + d, covariance + d * value
    mean, covariance = mean * (1 / len(dz)), covariance * (1 / len(dz))
    for feature in range(len(dz)):
        d = load(dz, feature) * scale[0, feature] - mean - load(normalised, feature) * covariance
        store(dx, feature, load(dx, feature) + d * inverse_std)


@helper
def _add_convolution(out, x, left, middle, right):
    """One row of taps along the features, with zeros beyond their ends."""
    before, here = zeros(), load(x, 0)
    for feature in range(len(x)):
        after = load(x, feature + 1) if feature + 1 < len(x) else zeros()
        store(out, feature, load(out, feature) + left * before + middle * here + right * after)
        before, here = here, after


@helper
def _convolution_backward(net, block, copy, row):
    taps, dtaps = weight(net, at.CONV, block)[0, 3 * row :], gradient(net, at.CONV, block)[0, 3 * row :]
    x, dconv = tile(net, at.STREAM, block * count(net, at.NOISE) + copy + row - 1), tile(net, at.DCONV, copy)
    _add_convolution(tile(net, at.DSTREAM, copy + row - 1), dconv, taps[2], taps[1], taps[0])
    left = middle = right = x_before = d_before = d_sum = zeros()
    for feature in range(len(x)):
        d, value = load(dconv, feature), load(x, feature)
        left, middle, right = left + d * x_before, middle + d * value, right + d_before * value
        x_before, d_before, d_sum = value, d, d_sum + d
    dtaps[0] += total(left)
    dtaps[1] += total(middle)
    dtaps[2] += total(right)
    if row == 1:
        gradient(net, at.CONV + 1, block)[0, 0] += total(d_sum)
