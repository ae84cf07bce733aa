"""The sparse, iterative solver against the same mathematics written densely."""

from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.model.rows import FullRow
from recsys.model.solver.algebra import conjugate_gradients, shared_axes, singular_vectors
from recsys.model.solver.matrix import SortedEvents
from recsys.model.solver.posterior import Equations, Posterior

seeds = st.integers(0, 10_000)


def random_ratings(seed, users=12, items=9):
    torch.manual_seed(seed)
    rated = torch.rand(users, items) < 0.5
    rated[-1] = False
    dense = torch.randn(users, items) * rated
    pairs = rated.nonzero()[torch.randperm(int(rated.sum()))].int()
    return SortedEvents(*pairs.T, dense[pairs[:, 0], pairs[:, 1]], (users, items)), dense, pairs


def as_dense(rows, columns):
    return rows.sum(torch.eye(columns), rows.values)


@given(seeds)
def test_any_subset_is_the_same_matrix_both_ways(seed):
    ratings, dense, pairs = random_ratings(seed)
    keep = torch.rand(len(pairs)) < 0.6
    dense[pairs[~keep, 0], pairs[~keep, 1]] = 0
    matrix, order = ratings.where(keep), torch.randint(12, (5,))
    torch.testing.assert_close(as_dense(matrix.users, 9), dense)
    torch.testing.assert_close(as_dense(matrix.items, 12), dense.T)
    torch.testing.assert_close(as_dense(matrix.users.take(order), 9), dense[order])


@given(seeds)
def test_bands_change_no_product(seed):
    torch.manual_seed(seed)
    users, items = (torch.rand(200, 3) < 0.7).nonzero().int().T
    values, vectors = torch.randn(len(users)), (torch.randn(200, 4), torch.randn(3, 4))

    def products():
        matrix = SortedEvents(users, items, values, (200, 3)).where(values > -1)
        sides = zip(matrix, vectors, reversed(vectors), strict=True)
        sums = [
            rows.sum(other, rows.dots(own, other) * own[rows.row_of_entries(), 0])
            for rows, own, other in sides
        ]
        return matrix.items.bands, [*sums, matrix.items.counts, matrix.items.sum(vectors[0])]

    with mock.patch("recsys.model.solver.matrix.BAND", 50):
        bands, banded = products()
    assert bands > 3
    torch.testing.assert_close(banded, products()[1], atol=1e-3, rtol=1e-4)


@given(seeds)
def test_a_full_row_gives_the_same_products_as_a_sparse_one(seed):
    row = random_ratings(seed)[0].whole.users.row(0)
    full, left, table = FullRow(row.starts, row.columns, row.values), torch.randn(1, 4), torch.randn(9, 4)
    torch.testing.assert_close(full.sum(table[row.columns], row.values), row.sum(table, row.values))
    torch.testing.assert_close(full.dots(left, table[row.columns]), row.dots(left, table))


@given(seeds)
def test_conjugate_gradients_solve_each_system(seed):
    torch.manual_seed(seed)
    roots, target = torch.randn(6, 4, 4).double(), torch.randn(6, 4).double()
    systems, target[0] = roots @ roots.mT + torch.eye(4), 0
    solution = conjugate_gradients(lambda x: (systems @ x[..., None])[..., 0], torch.clone, target, steps=4)
    torch.testing.assert_close(solution, torch.linalg.solve(systems, target))


@given(seeds)
def test_shared_axes_whiten_one_matrix_and_diagonalise_the_other(seed):
    torch.manual_seed(seed)
    covariance, gram = (root @ root.T + torch.eye(5) for root in torch.randn(2, 5, 5))
    axes, strengths = shared_axes(covariance, gram)
    torch.testing.assert_close(axes @ axes.T, covariance, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(axes.T @ gram @ axes, strengths.diag(), atol=1e-3, rtol=1e-3)


def test_singular_values_are_those_of_the_weighted_matrix():
    ratings, dense, _ = random_ratings(0)
    matrix, weigh = ratings.whole, lambda rows: (rows.counts + 1).rsqrt()
    _, values = singular_vectors(matrix, weigh, rank=3, steps=100, of_values=True)
    expected = torch.linalg.svdvals(weigh(matrix.users) * dense * weigh(matrix.items).T)[:3]
    assert values == pytest.approx(expected, rel=1e-3)


@given(seeds)
def test_against_certain_items_the_mean_is_bayesian_regression(seed):
    ratings, dense, _ = random_ratings(seed)
    items = Posterior(torch.randn(9, 3), torch.zeros(9, 3), torch.rand(9, 1) + 0.5, torch.eye(3))
    axes, trust, prior_mean = (
        torch.eye(3) + 0.1 * torch.randn(3, 3),
        torch.rand(12, 1) + 0.5,
        torch.randn(12, 3),
    )
    equations = Equations(ratings.whole.users, items, axes, torch.randn(12, 3), trust, torch.tensor(0.5))
    found = equations.mean(equations.pull(), prior_mean @ axes.inverse().T, steps=8) @ axes.T

    weights, precision = (dense != 0) * trust * items.trust.T / 0.5, (axes @ axes.T).inverse()
    gram = torch.einsum("ui,ia,ib->uab", weights, items.design, items.design) + precision
    pull = (weights * (dense - items.mean[:, 0])) @ items.design + prior_mean @ precision
    torch.testing.assert_close(found, torch.linalg.solve(gram, pull), atol=2e-3, rtol=2e-3)
