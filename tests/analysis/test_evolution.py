import numpy as np
import pytest
from scipy.special import expit

pytest.importorskip("jax")

from ksanalysis.detectors.neural.backpropagation import descend, gene_count
from ksanalysis.detectors.neural.evolution import evolve, founders, next_generation


def textbook(genes, examples, epochs):
    """One network, one example at a time, with the delta rule written out."""
    inputs = examples.shape[1] - 1
    parts = np.split(genes.astype(float), [2 * (inputs + 1), 2 * (inputs + 1) + 9])
    layers = [part.reshape(units, -1) for part, units in zip(parts, (2, 3, 1), strict=True)]
    changes = [np.zeros_like(layer) for layer in layers]
    for *row, target in np.tile(examples, (epochs, 1)):
        units = [np.array(row)]
        for layer in layers:
            units.append(expit(layer @ [*units[-1], 1]))
        blame = target - units[-1]
        for index in (2, 1, 0):
            delta = blame * units[index + 1] * (1 - units[index + 1])
            blame = delta @ layers[index][:, :-1]
            changes[index] = 0.75 * np.outer(delta, [*units[index], 1]) + 0.15 * changes[index]
            layers[index] += changes[index]
    return np.concatenate([layer.ravel() for layer in layers])


@pytest.mark.parametrize("epochs", [3, 4])
def test_a_population_learns_as_its_members_would_alone(epochs):
    random = np.random.default_rng(0)
    examples = np.column_stack([random.uniform(-1, 1, (19, 5)), random.random(19) < 0.5])
    population = 4 * founders(6, gene_count(5), random)
    alone = [textbook(genes, examples, epochs) for genes in population]
    np.testing.assert_allclose(descend(population, examples, epochs), alone, atol=1e-4)


def test_the_elite_survives_and_the_fit_have_more_children():
    parents = np.repeat(np.arange(20, dtype=np.float32)[:, None], 200, axis=1)
    errors = np.where(np.arange(20) == 7, 0.01, 1 + np.arange(20))
    children = next_generation(parents, errors, np.random.default_rng(0))
    assert children.shape == parents.shape and (children[:2] == parents[[7, 0]]).all()
    assert (children[2:] == 7).mean() > 0.8
    assert 0.03 < (children[2:] % 1 != 0).mean() < 0.07


def test_evolution_alone_lowers_the_error_and_what_is_learnt_is_inherited():
    def errors(population):
        return ((population - 2.0) ** 2).mean(axis=1)

    random = np.random.default_rng(0)
    first = founders(20, 10, random)
    darwin = errors(evolve(first, 50, lambda same: same, errors, random))
    lamarck = errors(evolve(first, 50, lambda young: 0.9 * young + 0.2, errors, random))
    assert lamarck < 0.001 < darwin < errors(first).min() / 2
