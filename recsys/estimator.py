"""The rating model as a scikit-learn regressor. It needs the extra `sklearn`."""

from dataclasses import make_dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from recsys.config import Config
from recsys.data.reader.names import ROLE_OF, Role, normal
from recsys.errors import RecsysError
from recsys.releases.train import train

# scikit-learn holds out the test rows, and asks for no lists.
_FIXED: dict[str, Any] = {"test_fraction": 0, "fit_test": False, "lists": False}
_OPTIONS = [name for name in (*Config.model_fields, "scale", "items", "users") if name not in _FIXED]
_COLUMNS: dict[Role, str] = {"user": "user_id", "item": "item_id", "time": "time"}

# scikit-learn reads an estimator's parameters from the signature of its __init__.
_Parameters: Any = make_dataclass(
    "_Parameters", [(name, Any, None) for name in _OPTIONS], kw_only=True, repr=False, eq=False
)


class RatingRegressor(RegressorMixin, BaseEstimator, _Parameters):  # type: ignore[misc]  # untyped bases
    """Predicts ratings from X, a DataFrame or an array with the columns user, item and optionally time.

    The parameters are the options of `recsys.Config`, and `scale`, `items` and `users` as `recsys.train`
    takes them. None leaves an option at its default. After `fit`, `model_` is the `Recommender`.
    """

    def fit(self, X: Any, y: ArrayLike) -> Self:
        frame, ratings = pd.DataFrame(X), pd.Series(column_or_1d(y, dtype=np.float64))
        check_consistent_length(frame, ratings)
        roles = _roles(frame, {})
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        if ratings.min() < ratings.max():  # every target is meant, even if it would be odd as a rating
            options.setdefault("scale", (ratings.min(), ratings.max()))
        self.model_ = train(_named(frame, roles).assign(rating=ratings.to_numpy()), **options, **_FIXED)
        self.roles_ = dict(zip(frame.columns, roles, strict=True))
        self.n_features_in_ = len(roles)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        frame = pd.DataFrame(X)
        return self.model_.predict(_named(frame, _roles(frame, self.roles_)))["rating"].to_numpy(np.float64)


def _roles(frame: pd.DataFrame, fitted: dict[str, Role]) -> list[Role]:
    """A column goes by the name that it had in `fit`, by a usual one such as `movieId`, or else by order."""
    if frame.shape[1] not in (2, 3):
        raise RecsysError(f"X has {frame.shape[1]} column(s); it needs user, item and optionally time")
    named = [fitted.get(column) or ROLE_OF.get(normal(str(column))) for column in frame.columns]
    if "rating" in named:
        raise RecsysError("X holds the ratings, which belong in y")
    free = (role for role in dict.fromkeys([*fitted.values(), *_COLUMNS]) if role not in named)
    roles = [role or next(free) for role in named]
    if set(roles) != set(list(_COLUMNS)[: len(roles)]):
        raise RecsysError(f"X needs user, item and optionally time, but its columns are {', '.join(roles)}")
    return roles


def _named(frame: pd.DataFrame, roles: list[Role]) -> pd.DataFrame:
    return frame.infer_objects().set_axis([_COLUMNS[role] for role in roles], axis="columns")
