"""Tiles, and the linear layer. `net` is (weights, gradient, workspace, places, whether products may be rounded)."""

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tabmixer.model.cpu.compiling import helper, inlined
from tabmixer.model.cpu.layout import PAIRS, SQUEEZE, STEM, TURNED
from tabmixer.model.cpu.products import product
from tabmixer.model.cpu.vectors import LANES, load, load_some, store, store_some, transpose, zeros


def _views_of(which):
    """A function (net, place, number) -> matrix. Compiled code that counts no references cannot return an array."""
    kind, size = types.Array(types.float32, 2, "A"), cgutils.intp_t

    def emit(context, builder, signature, values):
        flat, places = (
            context.make_array(signature.args[0][i])(context, builder, builder.extract_value(values[0], i)).data
            for i in (which, 3)
        )
        entry = builder.gep(places, [builder.mul(values[1], size(4))])
        start, rows, columns, how_many = (builder.load(builder.gep(entry, [size(i)])) for i in range(4))
        before = builder.mul(builder.urem(values[2], how_many), builder.mul(rows, columns))
        view, strides = context.make_array(kind)(context, builder), [builder.mul(columns, size(4)), size(4)]
        data = builder.gep(flat, [builder.add(start, before)])
        context.populate_array(view, data=data, shape=[rows, columns], strides=strides, itemsize=size(4), meminfo=None)
        return view._getvalue()

    return intrinsic(lambda typing, net, place, number: (kind(net, types.intp, types.intp), emit))


weight, gradient, tile = map(_views_of, range(3))


@inlined
def count(net, place):
    return net[3][place, 3]


@helper
def add_scaled(out, keep, x, factor):
    """out = factor · x, plus out itself if `keep`."""
    for row in range(len(out)):
        store(out, row, factor * load(x, row) + (load(out, row) if keep else zeros()))


@helper
def dense(net, layer, block, x, out):
    """out = bias + weightᵀ x. A layer without a bias adds to `out`."""
    bias = weight(net, layer + 1, block)
    for unit in range(bias.size):
        store(out, unit, zeros() + bias[0, unit])
    product(out, weight(net, layer, block).T, x, True, tile(net, PAIRS, 0), _is_rounded(net, layer))


@helper
def dense_backward(net, layer, block, x, dout, dx):
    """Adds to the layer's gradient, and fills `dx` unless it is empty. `dx` may be `x`."""
    dweight, dbias, turned = gradient(net, layer, block), gradient(net, layer + 1, block), tile(net, TURNED, 0)
    pairs, rounded = tile(net, PAIRS, 0), _is_rounded(net, layer)
    for first in range(0, len(dout), LANES):
        transpose(turned, dout[first : first + LANES])
        product(dweight[:, first : first + LANES], x, turned, True, pairs, rounded)
        if dbias.size:
            some = dbias[:, first : first + LANES]
            sums = load_some(some, 0)
            for row in range(LANES):
                sums += load(turned, row)
            store_some(some, 0, sums)
    if len(dx):
        product(dx, weight(net, layer, block), dout, False, pairs, rounded)


@inlined
def _is_rounded(net, layer):
    """The numeric features and the logits never are."""
    return net[4] and layer != STEM and layer != SQUEEZE
