"""Half a sweep, written plainly: dense, in float64, one row at a time, and solved exactly.

This is the statement of the method that the solver is tested against. It shares no code with the solver.
The words are those of docs/solver.md. The rows are called users here, but the items' half is the same.
"""

from typing import NamedTuple

import torch
from torch.linalg import cholesky, eigh, inv, solve

TRUST_PRIOR = 60


class Side(NamedTuple):
    """Column 0 of a mean is the bias, and the rest are factors."""

    means: torch.Tensor  # [rows, dim]
    covariances: torch.Tensor  # [rows, dim, dim]
    trust: torch.Tensor  # [rows]


def half_sweep(ratings, users, items, prior_means, prior_covariance, noise):
    """The users' new posterior, and the new noise. `ratings` is [users, items], NaN where there is none."""
    rated, dim = ~ratings.isnan(), len(prior_covariance)

    # A rating is user · design + the item's bias. The design is the item's mean with 1 in place of its bias,
    # and it is as uncertain as the item's factors.
    only_factors = torch.diag(torch.tensor([0.0] + [1.0] * (dim - 1))).double()
    bias_column = torch.eye(dim).double()[0]
    designs = items.means @ only_factors + bias_column
    design_covariances = only_factors @ items.covariances @ only_factors
    moments = designs[:, :, None] * designs[:, None, :] + design_covariances

    # The axes make the prior's covariance the identity, and the sum of the moments over all ratings diagonal.
    gram = torch.einsum("i,iab->ab", rated.sum(0) * items.trust, moments)
    root = cholesky(prior_covariance)
    axes = root @ eigh(root.T @ gram @ root).eigenvectors

    means, covariances, errors = [], [], []
    for user, own in enumerate(rated):
        weights, targets = items.trust[own], ratings[user, own] - items.means[own, 0]
        precision = users.trust[user] / noise
        blur = torch.einsum("i,iab->ab", weights, items.covariances[own])
        information = torch.diag(axes.T @ torch.einsum("i,iab->ab", weights, moments[own]) @ axes)

        def blur_error(mean, blur=blur):
            """What the items' uncertainty adds to the squared residuals, through their biases and factors."""
            sensitivity = only_factors @ mean + bias_column
            return sensitivity @ blur @ sensitivity

        # The discount is the noise's share in the variance of a rating around its last prediction.
        own_error = (information / (1 + precision * information)).sum()
        discount = 1 / (1 + precision * (blur_error(users.means[user]) + own_error) / max(len(targets), 1))

        # The mean minimises its distance from the prior mean + precision × (squared residuals + blur error).
        weighted = designs[own].T * weights
        matrix = weighted @ designs[own] + discount * only_factors @ blur @ only_factors
        target = weighted @ targets - discount * only_factors @ blur @ bias_column
        mean = solve(
            inv(prior_covariance) + precision * matrix,
            inv(prior_covariance) @ prior_means[user] + precision * target,
        )
        variance = 1 / (1 + precision * discount * information)
        squares = weights @ (targets - designs[own] @ mean) ** 2
        means.append(mean)
        covariances.append(axes @ variance.diag() @ axes.T)
        errors.append(squares + discount * (blur_error(mean) + variance @ information))

    errors = torch.stack(errors)
    new_noise = errors.sum() / rated.sum()
    trust = (TRUST_PRIOR + rated.sum(1)) / (TRUST_PRIOR + errors / new_noise)
    return Side(torch.stack(means), torch.stack(covariances), trust), new_noise


def new_prior_covariance(ratings, users, prior_means, first_belief):
    """The rated users' mean scatter around their prior means. The first belief counts as one more user."""
    rated = (~ratings.isnan()).any(1)
    gaps = (users.means - prior_means)[rated]
    return (gaps.T @ gaps + users.covariances[rated].sum(0) + first_belief) / (rated.sum() + 1)
