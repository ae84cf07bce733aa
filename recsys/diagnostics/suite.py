"""Every toy problem, and its checks."""

import logging

from pydantic import BaseModel

from recsys.diagnostics.check import Check
from recsys.diagnostics.embeddings import MODES, TasteMap, map_tastes
from recsys.diagnostics.regression import Regression, run_regression
from recsys.diagnostics.spirals import Spirals, run_spirals

log = logging.getLogger(__name__)


class Diagnosis(BaseModel):
    checks: list[Check]
    regression: Regression
    spirals: Spirals
    tastes: list[TasteMap]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def diagnose() -> Diagnosis:
    """Runs the suite. A failed check is a result, not an exception."""
    log.info("Fitting the toy regression")
    regression = run_regression()
    log.info("Fitting the spirals")
    spirals = run_spirals()
    log.info("Fitting the planted tastes")
    tastes = [map_tastes(embeddings) for embeddings in MODES]
    checks = [
        *regression.checks(),
        *spirals.checks(),
        *(check for found in tastes for check in found.checks()),
    ]
    return Diagnosis(checks=checks, regression=regression, spirals=spirals, tastes=tastes)
