"""Measure fair decisions beside fairlearn and OxonFair: python -m benchmarks.decisions DATA."""

import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import datasets, demv_models, harness
from benchmarks import decision_peers as peers
from benchmarks.decision_peers import Setting
from skfair_sampling import DEMVClassifierCV, FairThresholdClassifier
from skfair_sampling.evaluation._comparison import interval
from skfair_sampling.exceptions import ParityWarning
from skfair_sampling.metrics import equal_opportunity, equalized_odds, statistical_parity

SEEDS = range(300, 305)  # none of these was used to design the rules
PARITY = [
    Setting("adult", "logistic"),
    Setting("adult", "boosting"),
    Setting("adult", "boosting", blind=True),
    Setting("compas", "logistic"),
    Setting("compas", "logistic", blind=True),
    Setting("law", "boosting"),
    Setting("law", "logistic", blind=True),
    Setting("wine", "logistic"),
]
ERROR_RATES = [
    Setting(name, "logistic", fairness=fairness)
    for fairness in ("equal_opportunity", "equalized_odds")
    for name in ("adult", "compas")
]
WEIGHTED = [Setting("adult", "balanced logistic")]
GAPS = {
    "statistical_parity": statistical_parity,
    "equal_opportunity": equal_opportunity,
    "equalized_odds": equalized_odds,
}
OURS, PEERS = "ours", ("fairlearn", "OxonFair")
RARE_SHARE = 0.05


def ours(model, setting, data, sensitive, train, test, seed, limits=peers.LIMITS):
    """Return our decisions for each limit. A limit of 0 is the default, and 1 treats nothing."""
    found = {}
    for limit in (*limits, 1.0):
        fair = fair_model(model, setting, data, sensitive, seed)
        fair.set_params(target=limit or None, confidence=None)  # the peers aim at the limit itself
        if limit == 1:
            X = data.X.drop(columns=sensitive) if setting.blind else data.X
            found[limit] = clone(model).fit(X.iloc[train], data.y.iloc[train]).predict(X.iloc[test])
        else:
            found[limit] = fair.fit(data.X.iloc[train], data.y.iloc[train]).predict(
                data.X.iloc[test]
            )
    return found


def fair_model(model, setting, data, sensitive, seed):
    options = {"fairness": setting.fairness, "blind": setting.blind, "pos_label": data.pos_label}
    cv = peers.inner_folds(seed)
    return FairThresholdClassifier(model, sensitive, cv=cv, random_state=seed, **options)


def decide(folder, setting, seed, with_peers):
    """Return the out-of-fold decisions of each method and limit, but for the slow reduction."""
    data, sensitive = setting.load(folder)
    methods = {OURS: ours if with_peers else partial(ours, limits=[0.0])}
    if with_peers and data.y.nunique() == 2:  # neither peer takes more classes
        methods["OxonFair"] = peers.oxonfair
        methods |= {} if setting.blind else {"fairlearn": peers.threshold_optimizer}
    decisions = {}
    with tempfile.TemporaryDirectory() as fits, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # missed targets, and what the peers' libraries deprecate
        model = peers.Shared(setting.estimator(), fits)
        for train, test in demv_models.folds(seed, 3).split(data.X):
            for name, method in methods.items():
                for limit, own in method(
                    model, setting, data, sensitive, train, test, seed
                ).items():
                    decisions.setdefault((name, limit), np.zeros(len(data.y), np.int8))[test] = own
    return decisions


def score(arguments, setting, seed):
    """Return a row of figures for each method and limit."""
    folder, with_peers = arguments.data, "peers" in arguments.parts and setting not in WEIGHTED
    decisions = harness.resumable(arguments.out, decide, folder, setting, seed, with_peers)
    data, sensitive = setting.load(folder)
    if with_peers and setting.blind and data.y.nunique() == 2:
        found = harness.resumable(
            arguments.out, peers.exponentiated_gradient, folder, setting, seed
        )
        decisions["fairlearn", 0.0] = found
    y, groups = data.y.to_numpy(), peers.group_codes(data.X, sensitive)
    tests = [test for _, test in demv_models.folds(seed, 3).split(y)]
    everyone = np.arange(len(y))

    def gap(name, own, rows=everyone):
        focus = {"sensitive_features": groups[rows], "pos_label": data.pos_label}
        return GAPS[name](y[rows], own[rows], **focus)

    return [
        {
            **{"setting": setting, "seed": seed, "method": method, "limit": limit},
            "gap": gap(setting.fairness, own),
            "gap in one fold": np.mean([gap(setting.fairness, own, test) for test in tests]),
            "gap in true positive rates": gap("equal_opportunity", own),
            "accuracy": np.mean(own == y),
            "selected": np.mean(own == data.pos_label),
        }
        for (method, limit), own in decisions.items()
    ]


def summary(values):
    return "{mean:.3f} ({low:.3f} to {high:.3f})".format(**interval(values, 0))


def signed(values):
    return "{mean:+.4f} ({low:+.4f} to {high:+.4f})".format(**interval(values, 0))


def default_table(results):
    rows = []
    for setting, runs in results.query("method == @OURS").groupby("setting", sort=False):
        before, after = runs.query("limit == 1"), runs.query("limit == 0")
        row = {"setting": str(setting), "criterion": setting.fairness}
        row |= {f"untreated {name}": before[name].mean() for name in ("gap", "accuracy")}
        row |= {name: summary(after[name]) for name in ("gap", "accuracy")}
        row["gap in one fold"] = after["gap in one fold"].mean()
        for name in ("selected", "gap in true positive rates"):
            row[name] = f"{before[name].mean():.3f} to {after[name].mean():.3f}"
        rows.append(row)
    return rows


def our_lead(own, runs):
    """Return our accuracy less a peer's on each seed, at the mean gap that the peer reached.

    Our curve is interpolated there. If it never gets so fair, its fairest point stands in.
    """
    gaps = own.groupby("limit")["gap"].mean().sort_values()
    by_seed = own.pivot_table("accuracy", "seed", "limit")[gaps.index]
    level = [np.interp(runs["gap"].mean(), gaps, row) for row in by_seed.to_numpy()]
    return level - runs.sort_values("seed")["accuracy"]


def peer_table(results):
    """Compare with each peer at its tightest limit, and at the one where it does best."""
    rows = []
    by_peer = results.query("method in @PEERS").groupby(["setting", "method"], sort=False)
    for (setting, method), runs in by_peer:
        own = results[(results["setting"] == setting) & (results["method"] == OURS)]
        by_limit = dict(list(runs.groupby("limit")))
        leads = {limit: our_lead(own, part) for limit, part in by_limit.items()}
        tightest, best = by_limit[0], min(leads, key=lambda limit: leads[limit].mean())
        rows.append(
            {"setting": str(setting), "criterion": setting.fairness, "peer": method}
            | {"gap": summary(tightest["gap"]), "accuracy": tightest["accuracy"].mean()}
            | {"our lead": signed(leads[0]), "our least lead": signed(leads[best])}
            | {"at the gap": by_limit[best]["gap"].mean()}
        )
    return rows


def draw(results, path):
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    styles = {
        OURS: ("o-", "#0072B2"),
        "fairlearn": ("s--", "#D55E00"),
        "OxonFair": ("^:", "#009E73"),
    }
    by_setting = results[results["setting"].isin(PARITY)].groupby("setting", sort=False)
    handles = {}
    for ax, (setting, runs) in zip(figure.subplots(2, 4).flat, by_setting, strict=False):
        for method, own in runs.groupby("method", sort=False):
            curve = own.groupby("limit")[["gap", "accuracy"]].mean()
            name = "FairThresholdClassifier" if method == OURS else method
            (handles[name],) = ax.plot(
                curve["gap"], curve["accuracy"], styles[method][0], color=styles[method][1], ms=5
            )
        untreated = runs.query("limit == 1")[["gap", "accuracy"]].mean()
        (handles["untreated"],) = ax.plot(*untreated, "k*", ms=11)
        ax.set(title=str(setting), xlim=(0, None))
    figure.supxlabel("Spread of selection rates over four groups (fairer to the left)")
    figure.supylabel("Accuracy")
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def rare_class(folder, sensitive, seed):
    """Thin Adult's positives, tune on two thirds, and select the top tenth of the rest."""
    data, rng = datasets.tabular(folder, "adult"), np.random.default_rng(seed)
    positive, negative = (np.flatnonzero(data.y == own) for own in (1, 0))
    kept = rng.choice(positive, round(len(negative) * RARE_SHARE / (1 - RARE_SHARE)), replace=False)
    rows = rng.permutation(np.append(kept, negative))
    train, test = np.split(rows, [2 * len(rows) // 3])
    aim = {
        "fairness": "disparate_impact",
        "target": 0.8,
        "selection_rate": 0.1,
        "random_state": seed,
    }
    model = demv_models.logistic()
    models = {
        "untreated": model,
        "DEMVClassifierCV": DEMVClassifierCV(
            model, sensitive, scoring="roc_auc", max_accuracy_drop=0.03, **aim
        ),
        "FairThresholdClassifier": FairThresholdClassifier(model, sensitive, **aim),
    }
    X, y, found = data.X.iloc[test], data.y.iloc[test], []
    for name, own in models.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            own.fit(data.X.iloc[train], data.y.iloc[train])
        scores = getattr(own, "estimator_", own).predict_proba(X)[:, 1]
        selected = scores >= np.quantile(scores, 0.9) if own is model else own.predict(X)
        rates = pd.Series(selected).groupby(peers.group_codes(X, sensitive)).mean()
        found.append(
            {"groups": " and ".join(sensitive), "method": name, "ratio": rates.min() / rates.max()}
            | {"selected": selected.mean(), "AUC": roc_auc_score(y, scores)}
            | {"warned": any(w.category is ParityWarning for w in caught)}
        )
    return [row | {"AUC lost": found[0]["AUC"] - row["AUC"]} for row in found]


def rare_table(results):
    return [
        {"groups": groups, "method": method}
        | {name: summary(runs[name]) for name in ("ratio", "AUC lost")}
        | {"selected": runs["selected"].mean(), "warned": f"{runs['warned'].sum()} of {len(runs)}"}
        for (groups, method), runs in results.groupby(["groups", "method"], sort=False)
    ]


def calibration(folder, seed):
    """Return the mean score less the base rate for each sex, on a third of Adult held out."""
    data, model = datasets.tabular(folder, "adult"), demv_models.logistic()
    train, test = next(demv_models.folds(seed, 3).split(data.X))
    tuned = DEMVClassifierCV(model, "sex", max_accuracy_drop=0.1, random_state=seed)
    X, y, found = data.X.iloc[test], data.y.iloc[test], []
    for name, own in {"untreated": model, "DEMVClassifierCV": tuned}.items():
        scores = own.fit(data.X.iloc[train], data.y.iloc[train]).predict_proba(X)[:, 1]
        women, men = (scores - y).groupby(X["sex"]).mean()
        found.append({"method": name, "women": women, "men": men})
    return found


def calibration_table(results):
    return [
        {"method": method} | {sex: summary(runs[sex]) for sex in ("women", "men")}
        for method, runs in results.groupby("method", sort=False)
    ]


def timing(folder, setting, repeats):
    """Return the CPU time of a fit on one training fold, beside the model's or the reduction's."""
    data, sensitive = setting.load(folder)
    train, _ = next(demv_models.folds(SEEDS[0], 3).split(data.X))
    X, y = data.X.iloc[train], data.y.iloc[train]

    def seconds(model, X, repeats, **params):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fits = (clone(model).fit for _ in range(repeats))
            return np.median([harness.cpu_seconds(fit, X, y, **params) for fit in fits])

    model, seen = setting.estimator(), X.drop(columns=sensitive) if setting.blind else X
    repeats = 1 if setting.blind and setting.data == "adult" else repeats
    row = {"setting": str(setting), "model": seconds(model, seen, repeats)}
    row["ours"] = seconds(fair_model(model, setting, data, sensitive, SEEDS[0]), X, repeats)
    row["in fits of the model"] = row["ours"] / row["model"]
    if setting.blind and y.nunique() == 2:
        groups = peers.group_codes(X, sensitive)
        row["reduction"] = seconds(
            peers.reduction(setting), seen.to_numpy(), 1, sensitive_features=groups
        )
        row["share of the reduction's"] = row["ours"] / row["reduction"]
    return row


def main():
    parser = harness.parser(__doc__)
    parts = ["gaps", "peers", "rare", "calibration", "time"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="what to measure")
    arguments = parser.parse_args()
    harness.start(arguments)
    settings, seeds = PARITY + WEIGHTED + ERROR_RATES, SEEDS
    if arguments.quick:
        settings, seeds = PARITY[-1:], SEEDS[:2]
    if {"gaps", "peers"} & set(arguments.parts):
        runs = Parallel(arguments.jobs)(
            delayed(score)(arguments, own, seed) for seed in seeds for own in settings
        )
        results = pd.DataFrame([row for rows in runs for row in rows])
        harness.show(
            f"With no target: means over {len(seeds)} seeds, with 95% intervals",
            default_table(results),
        )
        if rows := peer_table(results):
            harness.show("The peers, and our lead in accuracy at the same gap", rows)
        if "peers" in arguments.parts:
            draw(results, arguments.out / "decision_curves.png")
    if "rare" in arguments.parts and not arguments.quick:
        runs = Parallel(arguments.jobs)(
            delayed(harness.resumable)(arguments.out, rare_class, arguments.data, sensitive, seed)
            for sensitive in (["sex"], ["sex", "race"])
            for seed in seeds
        )
        results = pd.DataFrame([row for rows in runs for row in rows])
        harness.show("Adult with 5% positives, top tenth, on new rows", rare_table(results))
    if "calibration" in arguments.parts and not arguments.quick:
        runs = [harness.resumable(arguments.out, calibration, arguments.data, own) for own in seeds]
        results = pd.DataFrame([row for rows in runs for row in rows])
        harness.show("Mean score less base rate on Adult", calibration_table(results))
    if "time" in arguments.parts:
        rows = [timing(arguments.data, own, 3) for own in settings if own in PARITY]
        harness.show("CPU seconds to fit", rows)


if __name__ == "__main__":
    main()
