from itertools import combinations

import numpy as np
import pytest

jax = pytest.importorskip("jax")

from ksanalysis.detectors.neural import convolutional  # noqa: E402
from ksanalysis.detectors.neural.synthesis import Examples, smote, synthesise, with_total  # noqa: E402


def test_34_inputs_make_the_papers_1156_features_and_9248_units():
    inputs = np.random.default_rng(0).random((1, 34))
    pairs = list(combinations(inputs[0], 2))
    assert synthesise(inputs).tolist() == [[*inputs[0], *map(sum, pairs), *map(np.prod, pairs)]]
    assert synthesise(inputs).shape == (1, 1156)
    weights = convolutional.initial_weights(34, np.random.default_rng(0))
    shapes = [layer["kernel"].shape for layer in (*weights.convolutions, *weights.hidden, weights.output)]
    assert shapes == [(8, 4), (16, 32), (32, 64), (500, 9248), (300, 500), (100, 300), (20, 100), (2, 20)]


def test_the_total_runs_from_the_first_press_to_the_last_release():
    assert with_total(np.array([[1.0, 8, 7, 2]]), ["H.a", "DD.a.b", "UD.a.b", "H.b"])[0, -1] == 10
    assert with_total(np.array([[1.0, 8]]), None)[0, -1] == 9


def test_smote_fills_the_smaller_class_between_near_neighbours():
    clusters = np.concatenate([np.arange(6.0), 100 + np.arange(6.0), 50 + np.arange(60) / 100])
    examples = Examples(np.column_stack([clusters, 2 * clusters]), np.arange(72) >= 12)
    (features, impostor), origins = smote(examples, np.random.default_rng(0))
    assert impostor.sum() == (~impostor).sum() == 60
    assert (features[:72] == examples.features).all() and (origins[:72] == np.arange(72)).all()
    made = features[72:]
    assert (made[:, 0] % 1 > 0).all() and (made[:, 0] % 100 < 5).all()
    assert (abs(made[:, 0] - clusters[origins[72:]]) < 5).all()
    np.testing.assert_allclose(made[:, 1], 2 * made[:, 0])


def plain_maps(layers, batch):
    """The paper's order of operations, with XLA's own convolution and pooling."""
    maps = batch.reshape(-1, 5, 5, 1)
    for layer in layers:
        kernel = layer["kernel"].T.reshape(2, 2, maps.shape[-1], -1)
        maps = jax.lax.conv_general_dilated(
            maps, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )
        maps = jax.nn.leaky_relu(maps + layer["bias"][:, 0], 0.2)
        maps = jax.nn.standardize(maps, (0, 1, 2), epsilon=1e-3) * layer["scale"][:, 0] + layer["shift"][:, 0]
    maps = jax.lax.reduce_window(maps, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return maps.transpose(3, 1, 2, 0).reshape(-1, len(batch))


def test_the_fast_layers_have_the_values_and_gradients_of_plain_ones():
    random = np.random.default_rng(0)
    layers = convolutional.initial_weights(5, random).convolutions[:2]
    layers = jax.tree.map(lambda each: random.standard_normal(each.shape, np.float32), layers)
    batch, slope = (random.standard_normal(shape, np.float32) for shape in ((2, 25), (64, 2)))

    def outcome(maps):
        values, backward = jax.vjp(maps, layers)
        return jax.tree.leaves((values, backward(slope)))

    fast = jax.jit(lambda: outcome(lambda each: convolutional.flattened(each, batch, None)[0]))()
    plain = jax.jit(lambda: outcome(lambda each: plain_maps(each, batch)))()
    for ours, theirs in zip(fast, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
