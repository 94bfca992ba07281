"""The command `demo`: the whole job, on generated data and with no extra."""

import textwrap
from argparse import Namespace
from typing import Any

from skfair_sampling.cli._output import until_closed

SUMMARY = "show a split, both samplers and an audit on generated data"
EXAMPLE = ""
_LABELS = [f"label {name}" for name in "ABCDEF"]
_SUBSETS: dict[str, dict[str, Any]] = {
    "before: at random": {"random_share": 1.0},
    "after: even counts": {},
    "after: rare lifted": {"objective": "proportional", "random_share": 0.7},
}
_RARE = 3  # the last labels, which have under 4% of the rows each
_DRAWS = 5  # one subset of 300 rows is too noisy to compare


def run(options: Namespace) -> int:
    """Print what each step changes."""
    import numpy as np

    rng = np.random.default_rng(0)
    X, y = _rare_labels(rng)
    hiring = _biased_hiring(rng)
    with until_closed():
        _coverage(X, y, *_split(y, patient=rng.integers(3000, size=len(y))))
        _search(X, y)
        _demv(*hiring)
        _decide_and_audit(*hiring)
    return 0


def _rare_labels(rng: Any, n: int = 9000) -> tuple[Any, Any]:
    import numpy as np

    shares = np.array([0.6, 0.26, 0.08, 0.03, 0.015, 0.015])
    y = (rng.multinomial(1, shares, n) + (rng.random((n, 6)) < shares / 5)).clip(max=1)
    return 0.3 * y @ rng.normal(size=(6, 60)) + rng.normal(size=(n, 60)), y


def _biased_hiring(rng: Any, n: int = 6000) -> tuple[Any, Any]:
    import numpy as np

    group, skill = rng.integers(2, size=n), rng.normal(size=(n, 3))
    hired = skill.sum(axis=1) + group + rng.normal(size=n) > 0.8
    return np.column_stack([group, skill]), hired.astype(int)


def _split(y: Any, patient: Any) -> tuple[Any, ...]:
    from skfair_sampling.model_selection import stratified_split

    split = stratified_split(y, (2 / 3, 1 / 3), groups=patient, random_state=0)
    _show(
        "1. stratified_split: two thirds to train on, with no patient on both sides",
        [*_LABELS, "patients"],
        {
            name: [*y[rows].sum(axis=0), len(set(patient[rows]))]
            for name, rows in zip(("train", "test"), split.indices, strict=True)
        },
        f"Rows off their exact share: {split.deviation}, status {split.status}.",
    )
    return split.indices


def _multi_label_model(seed: int = 0, **params: Any) -> Any:
    """Thresholds are tuned around the pipeline, on rows that were not resampled."""
    from imblearn.pipeline import Pipeline
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    from skfair_sampling import FairerCoverageSampler, PerLabelThresholdClassifier

    sampler = FairerCoverageSampler(k=300, random_state=seed, **params)
    model = OneVsRestClassifier(LogisticRegression(C=0.1))
    pipeline = Pipeline([("sampler", sampler), ("model", model)])
    return PerLabelThresholdClassifier(pipeline, cv=0.25, random_state=seed)


def _coverage(X: Any, y: Any, train: Any, test: Any) -> None:
    import numpy as np
    from sklearn.metrics import f1_score

    rows = {}
    for name, options in _SUBSETS.items():
        models = [
            _multi_label_model(seed, **options).fit(X[train], y[train]) for seed in range(_DRAWS)
        ]
        f1 = np.mean([f1_score(y[test], m.predict(X[test]), average=None) for m in models], axis=0)
        counts = models[0].estimator_["sampler"].result_.label_counts
        rows[name] = [*counts, f1[-_RARE:].mean(), f1.mean()]
    _show(
        f"2. FairerCoverageSampler in a Pipeline: train on 300 of {len(train):,} rows",
        [*_LABELS, "rare F1", "macro F1"],
        rows,
        f"Rare F1 is that of the {_RARE} rarest labels. Scores are means of {_DRAWS} subsets.\n"
        "   Even counts are for the rare labels, and do not always train best.",
    )


def _search(X: Any, y: Any) -> None:
    from sklearn.model_selection import GridSearchCV

    from skfair_sampling.metrics import make_fairness_scorer

    sizes, floors = [300, 0.2, 1.0], [0.0, "auto", 1.0]
    search = GridSearchCV(
        _multi_label_model(),
        {"estimator__sampler__k": sizes, "estimator__sampler__s": floors},
        scoring=make_fairness_scorer("macro_f1"),
        cv=3,
        error_score="raise",
    ).fit(X, y)
    scores = search.cv_results_["mean_test_score"].reshape(3, 3)
    _show(
        "3. GridSearchCV over k and s: macro F1",
        [f"s={s}" for s in floors],
        dict(zip(["k=300", "k=0.2", "k=1.0 (all rows)"], scores, strict=True)),
        "Sampling does not always help. Check on your data with evaluation.compare.",
    )


def _demv(X: Any, y: Any) -> None:
    from imblearn.pipeline import Pipeline
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    from skfair_sampling import DEMVSampler
    from skfair_sampling.metrics import make_fairness_scorer

    rows = {}
    scorers = [make_fairness_scorer(n, 0) for n in ("neg_statistical_parity", "macro_f1")]
    for name, strength in (("before", 0), ("after: strength 1", 1), ("after: strength 2", 2)):
        sampler = DEMVSampler(0, strength=strength, random_state=0)
        pipeline = Pipeline([("sampler", sampler), ("model", LogisticRegression())])
        scores = [cross_val_score(pipeline, X, y, scoring=s, error_score="raise") for s in scorers]
        rows[name] = [abs(score.mean()) for score in scores]
    _show(
        "4. DEMVSampler with cross_val_score: hiring that favours one group",
        ["parity", "macro F1"],
        rows,
        "Parity is the gap between the groups' predicted rates; 0 is fair.",
    )


def _decide_and_audit(X: Any, y: Any) -> None:
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    from skfair_sampling import FairThresholdClassifier
    from skfair_sampling.evaluation import audit
    from skfair_sampling.model_selection import stratified_split

    print("5. audit: the same hiring, on new rows, before and after FairThresholdClassifier")
    sex = np.where(X[:, 0], "male", "female")
    train, test = stratified_split(y, (0.5, 0.5), sensitive_features=sex, random_state=0).indices
    fair = FairThresholdClassifier(LogisticRegression(), 0, random_state=0)
    for name, model in (("before", LogisticRegression()), ("after", fair)):
        hired = model.fit(X[train], y[train]).predict(X[test])
        result = audit(y[test], hired, sensitive_features={"sex": sex[test]}, pos_label=1)
        print(f"\n   {name}: {result.check(min_disparate_impact=0.8).status} the four-fifths limit")
        for finding in result.findings:
            print(textwrap.fill(finding, 88, initial_indent="   - ", subsequent_indent="     "))
    print("\n   Where base rates differ, equal selection rates cost equal error rates.")


def _show(title: str, columns: list[str], rows: dict[str, Any], note: str) -> None:
    print(f"{title}\n")
    for name, cells in ({"": columns} | rows).items():
        texts = (f"{cell:9.3f}" if isinstance(cell, float) else f"{cell:>9}" for cell in cells)
        print(f"   {name:<18}{''.join(texts)}")
    print(f"\n   {note}\n")
