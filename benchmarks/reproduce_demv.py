"""Repeat the DEMV authors' experiment: python -m benchmarks.reproduce_demv DATA."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import cross_val_predict
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import datasets, demv_models, harness
from skfair_sampling import metrics
from skfair_sampling._report.displays import COLORS, MARKERS
from skfair_sampling.exceptions import EmptyCellWarning

METRICS = ["SP", "DI", "ZO", "accuracy"]
# From the notebooks in the authors' repository, in the order of METRICS, for no
# treatment, Exponentiated Gradient and DEMV.
AUTHORS = {
    "adult": ("-.170 .174 .156 .835", "-.010 .855 .116 .820", "-.098 .482 .142 .832"),
    "compas": ("-.265 .614 .136 .667", "-.018 .927 .093 .658", "-.104 .825 .099 .664"),
    "german": ("-.201 .743 .317 .741", "-.042 .830 .224 .747", "-.124 .809 .259 .750"),
    "cmc": ("-.126 .494 .330 .521", "-.107 .543 .350 .509", ".010 .659 .221 .512"),
    "crime": ("-.339 .090 .209 .497", "-.332 .091 .212 .493", "-.199 .375 .160 .441"),
    "law": ("-.200 .502 .164 .521", "-.222 .463 .172 .518", "-.035 .886 .159 .512"),
    "trump": ("-.011 .718 .067 .396", "-.011 .675 .078 .396", "-.007 .708 .068 .391"),
    "wine": ("-.315 .544 .154 .543", "-.325 .534 .168 .542", "-.106 .857 .120 .502"),
}
CURVE = (0.2, 0.4, 0.6, 0.8)  # between no treatment and full balance


def score_method(folder, name, method, strength, seed):
    """Return the mean of each metric over ten folds, and SP on the pooled predictions."""
    data = datasets.tabular(folder, name)
    model = demv_models.logistic("balanced" if name == "compas" else None)
    model = {
        "none": model,
        "reweighing": demv_models.Reweighing(model, data.sensitive),
        "EG": demv_models.Reduction(model, data.sensitive, seed),
        "DEMV": demv_models.demv(model, data.sensitive, strength, seed),
    }[method]
    with warnings.catch_warnings():
        for category in (EmptyCellWarning, UndefinedMetricWarning):
            warnings.simplefilter("ignore", category)
        predicted = cross_val_predict(model, data.X, data.y, cv=demv_models.folds())
        folds = [_score(data, predicted, test) for _, test in demv_models.folds().split(data.X)]
    return {
        **{"data": name, "method": method, "strength": strength},
        **dict(zip(METRICS, np.nanmean(folds, axis=0), strict=True)),
        "pooled SP": _score(data, predicted, slice(None))[0],
    }


def _score(data, predicted, rows):
    y = data.y.iloc[rows], predicted[rows]
    groups = data.X[data.sensitive].iloc[rows]
    impact = metrics.disparate_impact(*y, sensitive_features=groups, **data.fairness)
    return (
        metrics.statistical_parity(*y, sensitive_features=groups, **data.fairness),
        1 / impact if impact > 1 else impact,
        metrics.zero_one_loss_difference(*y, sensitive_features=groups),
        1 - metrics.zero_one_loss(*y),
    )


def table(results):
    rows = []
    full = results[(results["method"] != "DEMV") | (results["strength"] == 1)]
    for (name, method), runs in full.groupby(["data", "method"], sort=False):
        published = dict(zip(("none", "EG", "DEMV"), AUTHORS[name], strict=True))
        rows.append(
            {
                "data": name,
                "method": method,
                **runs[[*METRICS, "pooled SP"]].mean(),
                "SP deviation": runs["SP"].std(),
                "authors": published.get(method, "").replace(" ", " / "),
            }
        )
    return rows


def curves(results):
    figure = Figure((9, 6), layout="constrained")
    treated = results[results["method"].isin(["none", "DEMV"])]
    titles = ("Statistical parity", "Disparate impact", "Zero-one loss difference", "Accuracy")
    for ax, metric, title in zip(
        figure.subplots(2, 2, sharex=True).flat, METRICS, titles, strict=True
    ):
        for i, (name, runs) in enumerate(treated.groupby("data", sort=False)):
            means = runs.groupby("strength")[metric].mean()
            style = {"color": COLORS[i % len(COLORS)], "marker": MARKERS[i % len(MARKERS)]}
            ax.plot(means, label=name, markersize=4, **style)
        ax.set_title(title)
        ax.grid(alpha=0.3)
    figure.supxlabel("Strength: the share of the way to full balance")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main():
    arguments = harness.parser(__doc__).parse_args()
    harness.start(arguments)
    names = ("german", "cmc") if arguments.quick else datasets.TABULAR
    repeats, curve_repeats, eg_repeats = (2, 1, 1) if arguments.quick else (30, 5, 2)
    settings = [("none", 0, 0), ("reweighing", 0, 0)]
    settings += [("EG", 0, seed) for seed in range(eg_repeats)]
    settings += [("DEMV", 1, seed) for seed in range(repeats)]
    settings += [("DEMV", step, seed) for step in CURVE for seed in range(curve_repeats)]
    results = Parallel(arguments.jobs)(
        delayed(harness.resumable)(arguments.out, score_method, arguments.data, name, *setting)
        for name in names
        for setting in settings
    )
    results = pd.DataFrame(results)
    harness.show(
        f"Means over 10 folds; {repeats} repeats of DEMV, {eg_repeats} of EG", table(results)
    )
    curves(results).savefig(arguments.out / "demv_curves.png", dpi=100)


if __name__ == "__main__":
    main()
