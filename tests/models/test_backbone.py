import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hairjax.inference.network import backbone_forward
from hairjax.inference.published.state_dict import (
    architecture_from_state_dict,
    variables_from_state_dict,
)
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture, Backbone, initial_variables
from hairjax.models.convolution import convolve
from hairjax.models.layers import BatchNorm


def relative_error(actual, expected):
    return np.abs(actual - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize(
    ("depth", "parameters"),
    [(18, 24_020_352), (34, 34_134_080), (50, 43_585_600), (101, 65_150_912)],
)
def test_parameter_counts_are_the_published_ones(depth, parameters):
    backbone = Backbone(Architecture(BLOCKS_BY_DEPTH[depth]))
    shapes = jax.eval_shape(backbone.init, jax.random.key(0), np.zeros((1, 112, 112, 3), np.uint8))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == parameters


@pytest.mark.parametrize("network", ["adaface_ir18", "adaface_ir50"])
def test_embeddings_match_the_original(shared, network):
    reference = np.load(shared / "reference/embeddings.npz")
    tensors = runpy.run_path(shared / "reference/seeded_weights.py")["seeded_state_dict"](network)
    forward = backbone_forward(
        Backbone(architecture_from_state_dict(tensors)), variables_from_state_dict(tensors, "bgr")
    )
    assert relative_error(forward(reference["images"]), reference[network]) < 1e-4


def test_batches_embedded_at_once_keep_their_order_and_values():
    architecture = Architecture((1, 1, 1, 2), (8, 8, 16, 32), 8)
    rng = np.random.RandomState(0)
    variables = initial_variables(architecture, rng)
    images = rng.randint(0, 256, (27, 112, 112, 3), np.uint8)
    expected = jax.jit(Backbone(architecture).apply)(variables, images)
    assert (
        relative_error(backbone_forward(Backbone(architecture), variables)(images), expected) < 1e-5
    )


def test_initial_weights_follow_adaface():
    variables = initial_variables(Architecture((1, 1), (32, 64), 128), np.random.RandomState(0))
    params = variables["params"]
    assert params["block_1"]["conv1"]["kernel"].std() == pytest.approx((2 / (9 * 64)) ** 0.5, 0.03)
    assert params["dense"]["kernel"].std() == pytest.approx((2 / 128) ** 0.5, 0.01)
    assert (params["stem_prelu"]["slope"] == 0.25).all()
    assert (params["stem_norm"]["scale"] == 1).all()
    assert (variables["batch_stats"]["stem_norm"]["var"] == 1).all()
    assert not params["dense"]["bias"].any()


@pytest.mark.parametrize(
    ("shape", "outputs", "stride"),
    [
        ((6, 14, 14, 32), 48, 1),
        ((3, 37, 30, 32), 32, 1),
        ((2, 48, 48, 3), 16, 1),
        ((2, 10, 12, 16), 16, 1),
        ((2, 9, 7, 8), 8, 1),
        ((4, 12, 12, 8), 40, 2),
        ((3, 7, 9, 32), 32, 2),
    ],
)
def test_convolution_and_gradients_match_xla(shape, outputs, stride):
    def plain(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), [(1, 1)] * 2, dimension_numbers=layout, precision="highest"
        )

    def value_and_gradients(function):
        y, pull_back = jax.vjp(function, x, kernel)
        return y, *pull_back(jnp.sin(jnp.arange(y.size)).reshape(y.shape))

    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    kernel = rng.standard_normal((3, 3, shape[-1], outputs), np.float32)
    ours = jax.jit(lambda: value_and_gradients(lambda x, k: convolve(x, k, stride)))()
    for actual, expected in zip(ours, jax.jit(lambda: value_and_gradients(plain))(), strict=True):
        assert actual.shape == expected.shape
        assert relative_error(actual, expected) < 2e-5


def test_batch_norm_gradient_matches_automatic_differentiation():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(1, 2, (2, 6, 5, 5, 4)).astype(np.float32)
    scale, bias, slopes = rng.standard_normal((3, 4), np.float32)
    stats = {"mean": np.zeros(4, np.float32), "var": np.ones(4, np.float32)}

    def ours(x, scale, bias, slopes):
        variables = {"params": {"scale": scale, "bias": bias}, "batch_stats": stats}
        y, updated = BatchNorm(train=True).apply(variables, x, slopes, mutable="batch_stats")
        return (y * weights).sum(), updated["batch_stats"]

    def textbook(x, scale, bias, slopes):
        y = (x - x.mean((0, 1, 2))) / jnp.sqrt(x.var((0, 1, 2)) + 1e-5) * scale + bias
        return (jnp.where(y > 0, y, slopes * y) * weights).sum()

    inputs = (x, scale, bias, slopes)
    actual, updated = jax.jit(jax.grad(ours, (0, 1, 2, 3), has_aux=True))(*inputs)
    for ours_, theirs in zip(
        actual, jax.jit(jax.grad(textbook, (0, 1, 2, 3)))(*inputs), strict=True
    ):
        assert relative_error(ours_, theirs) < 1e-5
    np.testing.assert_allclose(updated["mean"], 0.1 * x.mean((0, 1, 2)), rtol=1e-5)
    np.testing.assert_allclose(updated["var"], 0.9 + 0.1 * x.var((0, 1, 2), ddof=1), rtol=1e-5)
