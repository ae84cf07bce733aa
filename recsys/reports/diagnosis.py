"""The page of `recsys diagnose`."""

from collections.abc import Sequence

from recsys.diagnostics.embeddings import GROUPS, TasteMap
from recsys.diagnostics.regression import NOISE, POINTS, SEEDS, CurveFit, Regression
from recsys.diagnostics.spirals import RADIUS, SpiralFit, Spirals
from recsys.diagnostics.suite import Diagnosis
from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.commands import as_flags
from recsys.reports.page import Page, Section


def diagnosis_report(diagnosis: Diagnosis) -> dict[str, str]:
    checks = diagnosis.checks
    failed = [check.name for check in checks if not check.passed]
    table = [
        {"result": "passed" if c.passed else "FAILED", "check": c.name, "measured": c.detail} for c in checks
    ]
    page = Page(
        command="diagnose",
        headline=f"{len(failed)} of {len(checks)} checks failed"
        if failed
        else f"All {len(checks)} checks passed",
        summary=failed
        or ["Small problems with known answers, trained by the recommender's own loop and regularisers."],
        tone="bad" if failed else "good",
        sections=[
            *_regression(diagnosis.regression),
            *_spirals(diagnosis.spirals),
            _tastes(diagnosis.tastes),
            Section("Checks", table=table),
        ],
    )
    return page.files(diagnosis.model_dump(mode="json"))


def _regression(result: Regression) -> list[Section]:
    def curve(fit: CurveFit) -> Chart:
        series = [
            Series("truth", result.truth, "grey", "dashed"),
            Series("fit", fit.curve),
            Series("points", result.points, "orange", "dots"),
        ]
        note = f"training MSE {fit.train:.3f}, test MSE {fit.test:.3f}"
        return Chart(fit.name, "x", "y", series, note, y_range=(-2.2, 2.2))

    fits, penalties = [result.unregularised, *result.remedies], result.penalties
    u_shape = [
        Series("training", [(fit.options["weight_decay"], fit.train) for fit in penalties], "blue", "joined"),
        Series("test", [(fit.options["weight_decay"], fit.test) for fit in penalties], "orange", "joined"),
    ]
    best = min(penalties, key=lambda fit: fit.test)
    return [
        Section(
            "Toy regression",
            f"An oversized MLP on {POINTS} noisy points. The noise alone gives a test MSE of {NOISE**2:g}. "
            f"Errors are means over {SEEDS} seeds; the curves are the first seed's.",
            [curve(fit) for fit in fits],
        ),
        Section(
            "Its learning curves",
            "Overfitting is validation error that rises while training error falls.",
            [learning_curves(f.name, f.history, y_range=(0, 0.8), note=as_flags(f.options)) for f in fits],
        ),
        Section(
            "Penalty strength",
            "Too little weight decay fits the noise, and too much misses the curve.",
            [
                Chart("The U", "weight decay λ", "MSE", u_shape, "means over seeds", log_x=True),
                *(curve(fit) for fit in (penalties[0], best, penalties[-1])),
            ],
        ),
    ]


def _spirals(result: Spirals) -> list[Section]:
    def sweep(setting: str, label: str) -> Chart:
        rows = result.sweeps[setting]
        series = [
            Series("training", [(float(value), train) for value, train, _ in rows], "blue", "joined"),
            Series("validation", [(float(value), held) for value, _, held in rows], "orange", "joined"),
        ]
        return Chart(f"Accuracy against {label}", label, "accuracy", series, y_range=(0.4, 1))

    def regions(fit: SpiralFit) -> Chart:
        note = f"training {fit.train:.1%}, validation {fit.validation:.1%}"
        square = -RADIUS, RADIUS
        dots = _by_class(fit.points, [""] * fit.spiral.branches)
        return Chart(fit.name, "x", "y", dots, note, x_range=square, y_range=square, regions=fit.regions)

    fits, hard = [result.unregularised, *result.remedies], result.unregularised.spiral
    return [
        Section(
            "Spirals",
            "Which branch is a point on? One sigmoid hidden layer and a softmax output.",
            [sweep("neurons", "hidden neurons"), sweep("noise", "noise"), sweep("branches", "branches")],
        ),
        Section(
            "Overfitting the spirals",
            f"With noise {hard.noise:g} and {hard.neurons} hidden neurons, the network learns every "
            "training point. Accuracies are means over seeds; the plots are the first seed's.",
            [
                *(regions(fit) for fit in fits),
                *(
                    learning_curves(
                        f.name, f.history, "error rate", y_range=(0, 0.5), note=as_flags(f.options)
                    )
                    for f in fits
                ),
            ],
        ),
    ]


def _tastes(maps: list[TasteMap]) -> Section:
    labels = [f"taste {group + 1}" for group in range(GROUPS)]
    charts = [
        Chart(
            f"{found.embeddings} embeddings",
            "first principal component",
            "second principal component",
            _by_class(found.points, labels),
            f"{found.agreement:.0%} of nearest neighbours share a user's taste",
        )
        for found in maps
    ]
    text = (
        "Each dot is a user of the synthetic data. The model sees ids and ratings, never the planted taste."
    )
    return Section("Embeddings", text, charts)


def _by_class(points: Sequence[tuple[float, float, int]], labels: Sequence[str]) -> list[Series]:
    return [
        Series(label, [(x, y) for x, y, k in points if k == index], Chart.PALETTE[index], "dots")
        for index, label in enumerate(labels)
    ]
