"""The sparse, iterative solver against the same mathematics written densely."""

from unittest import mock

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from recsys.compute.rows import FullRow, Rows, history_order, row_starts
from recsys.rating.solver import sweeps
from recsys.rating.solver.algebra import conjugate_gradients, shared_axes, singular_vectors
from recsys.rating.solver.matrix import SortedEvents
from recsys.rating.solver.posterior import Posterior
from recsys.rating.solver.prior import START_VARIANCE, Prior
from recsys.rating.solver.profiles import Profiles

from . import dense_solver

seeds = st.integers(0, 10_000)


@pytest.fixture(autouse=True, scope="module")
def _checked_sparse_tensors():
    with torch.sparse.check_sparse_tensor_invariants():
        yield


def random_ratings(seed, users=12, items=9):
    """Their `SortedEvents`, the same as a table with zeros for no rating, and each event's user and item."""
    torch.manual_seed(seed)
    rated = torch.rand(users, items) < 0.5
    rated[-1] = False
    dense = torch.randn(users, items) * rated
    shuffled = rated.nonzero()[torch.randperm(int(rated.sum()))].int()
    owners, columns = shuffled[shuffled[:, 0].argsort(stable=True)].T.contiguous()
    events = Rows(row_starts(rated.sum(1)), columns, dense[owners, columns])
    return SortedEvents(events, owners, items), dense, torch.stack([owners, columns], 1)


def whole_matrix(seed, **shape):
    ratings, dense, pairs = random_ratings(seed, **shape)
    return ratings.where(torch.ones(len(pairs), dtype=torch.bool)), dense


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
def test_bands_and_blocks_change_no_product(seed):
    def products():
        matrix, _ = whole_matrix(seed, users=200, items=3)
        vectors = torch.randn(200, 4), torch.randn(3, 4)
        sides = zip(matrix, vectors, reversed(vectors), strict=True)
        sums = [
            rows.sum(other, rows.dots(own, other) * own[rows.row_of_entries(), 0])
            for rows, own, other in sides
        ]
        by_blocks = matrix.users.by_blocks(lambda span, rows: [rows.sum(vectors[1]) * vectors[0][span]])
        return matrix, [*sums, *by_blocks, matrix.items.counts, matrix.items.sum(vectors[0])]

    with (
        mock.patch("recsys.rating.solver.matrix.BAND", 50),
        mock.patch("recsys.compute.rows.BLOCK_ENTRIES", 20),
    ):
        matrix, banded = products()
        assert min(matrix.items.bands, len(matrix.users.blocks())) > 3
    torch.testing.assert_close(banded, products()[1], atol=1e-3, rtol=1e-4)


def test_unsorted_columns_would_be_noticed():
    rows = Rows(row_starts(torch.tensor([2])), torch.tensor([1, 0], dtype=torch.int32), torch.ones(2))
    with pytest.raises(RuntimeError, match="sorted"):
        rows.dots(torch.ones(1, 3), torch.ones(2, 3))
    assert rows.sorted()[0].dots(torch.ones(1, 3), torch.ones(2, 3)).tolist() == [3, 3]


@given(seeds)
def test_a_full_row_gives_the_same_products_as_a_sparse_one(seed):
    row = whole_matrix(seed)[0].users.span(0, 1)
    full, left, table = FullRow(row.starts, row.columns, row.values), torch.randn(1, 4), torch.randn(9, 4)
    torch.testing.assert_close(full.sum(table[row.columns], row.values), row.sum(table, row.values))
    torch.testing.assert_close(full.dots(left, table[row.columns]), row.dots(left, table))


@given(
    st.lists(st.tuples(st.integers(0, 2), st.floats(-1e12, 1e12).map(lambda time: time + 0.0) | st.none()))
)
def test_histories_are_ordered_by_user_and_time(events):
    users = torch.tensor([user for user, _ in events], dtype=torch.int32)
    times = torch.tensor([torch.nan if time is None else time for _, time in events], dtype=torch.float64)
    keys = [(user, -torch.inf if time is None else time) for user, time in events]
    assert history_order(users, times).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@given(seeds)
def test_conjugate_gradients_solve_each_system(seed):
    torch.manual_seed(seed)
    roots, target = torch.randn(6, 4, 4).double(), torch.randn(6, 4).double()
    systems, target[0] = roots @ roots.mT + torch.eye(4), 0
    solution = conjugate_gradients(lambda x: (systems @ x[..., None])[..., 0], target, 1.0, steps=4)
    torch.testing.assert_close(solution, torch.linalg.solve(systems, target))


@given(seeds)
def test_shared_axes_whiten_one_matrix_and_diagonalise_the_other(seed):
    torch.manual_seed(seed)
    covariance, gram = (root @ root.T + torch.eye(5) for root in torch.randn(2, 5, 5))
    axes, inverse, strengths = shared_axes(covariance, gram)
    torch.testing.assert_close(inverse @ axes, torch.eye(5), atol=1e-3, rtol=0)
    torch.testing.assert_close(axes @ axes.T, covariance, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(axes.T @ gram @ axes, strengths.diag(), atol=1e-3, rtol=1e-3)


def test_singular_values_are_those_of_the_weighted_matrix():
    matrix, dense = whole_matrix(0)
    weights = [(rows.counts + 1).rsqrt() for rows in matrix]
    _, values = singular_vectors(matrix, weights, rank=3, steps=100, of_values=True)
    assert values == pytest.approx(torch.linalg.svdvals(weights[0] * dense * weights[1].T)[:3], rel=1e-3)


def random_side(ratings, dim=3, width=2):
    """Profiles and a side in which nothing is zero, diagonal or the same for every row."""
    rows, (axes, root, slope_root) = len(ratings), torch.eye(dim) + 0.3 * torch.randn(3, dim, dim)
    posterior = Posterior(
        torch.randn(rows, dim), 0.5 * torch.rand(rows, dim), torch.rand(rows, 1) + 0.5, axes
    )
    covariances = (part @ part.T + 0.1 * torch.eye(dim) for part in (root, slope_root))
    prior = Prior(torch.randn(dim), torch.randn(width, dim), *covariances, widths=torch.ones(dim))
    return Profiles(torch.randn(rows, width), None, ratings), sweeps.Side(posterior, prior)


def as_dense_side(posterior):
    covariances = torch.einsum("ak,rk,bk->rab", posterior.axes, posterior.variance, posterior.axes)
    return dense_solver.Side(posterior.mean.double(), covariances.double(), posterior.trust[:, 0].double())


@pytest.mark.parametrize("solving", ["users", "items"])
@settings(phases=[Phase.generate])  # a smaller seed is no simpler
@given(seeds)
def test_a_half_sweep_is_the_dense_one(solving, seed):
    matrix, dense = whole_matrix(seed)
    own_rows, other_rows, table = (*matrix, dense) if solving == "users" else (*matrix[::-1], dense.T)
    (profiles, own), (other_profiles, other) = random_side(own_rows), random_side(other_rows)
    with mock.patch.object(sweeps, "SOLVE_STEPS", 5), mock.patch.object(Prior, "regressed", lambda p, *_: p):
        side, noise = sweeps.half_sweep(profiles, own, other_profiles, other, torch.tensor(0.5))

    ratings, prior_means = table.double().masked_fill(table == 0, torch.nan), own.prior.means(profiles.values)
    before, fixed = as_dense_side(own.posterior), as_dense_side(other.posterior)
    expected, expected_noise = dense_solver.half_sweep(
        ratings, before, fixed, prior_means.double(), own.prior.covariance.double(), 0.5
    )
    covariance = dense_solver.new_prior_covariance(
        ratings, expected, prior_means, START_VARIANCE * torch.eye(3)
    )
    torch.testing.assert_close(
        [*as_dense_side(side.posterior), noise.double(), side.prior.covariance.double()],
        [*expected, expected_noise, covariance],
        atol=1e-3,
        rtol=1e-3,
    )


@given(seeds)
def test_where_rows_know_equally_much_one_step_is_the_ridge_regression(seed):
    ratings = whole_matrix(seed, items=40)[0].users.span(0, 11)
    profiles, side = random_side(ratings)
    prior, x, share = side.prior, profiles.values, torch.tensor([0.9, 0.5, 0.2])
    axes = shared_axes(prior.covariance, torch.eye(3))
    gaps = torch.randn(11, 3)
    gaps -= gaps.mean(0)  # so that the centre stays
    moved = prior.regressed(profiles, gaps, share.expand(11, 3), axes)

    # At the optimum, what is left of the rows' pull on the slopes is balanced by the slopes' own prior.
    left = gaps - share * prior.moves_to(moved, x, axes)
    balance = moved.slopes @ prior.slope_covariance.inverse() @ axes.vectors
    torch.testing.assert_close(x.T @ left, balance, atol=1e-2, rtol=1e-2)
