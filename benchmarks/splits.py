"""How exact and how fast are the splits? python -m benchmarks.splits DATA."""

import time
import timeit
import warnings
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from iterstrat import ml_stratifiers
from sklearn import model_selection

from benchmarks import datasets, harness
from skfair_sampling.model_selection import related_rows, stratified_split

SEED = 2027
SETS = ("yeast", "enron", "hpa", "tmc2007", "bibtex", "coco", "delicious")
FIVE_FOLDS = [Fraction(1, 5)] * 5
LAYOUTS = {
    "five folds": FIVE_FOLDS,
    "70/15/15": [Fraction(70, 100), Fraction(15, 100), Fraction(15, 100)],
}


def ours(y, shares, groups=None, sex=None):
    sizes = list(map(float, shares))
    return stratified_split(
        y, sizes, groups=groups, sensitive_features=sex, random_state=SEED
    ).indices


def at_random(y, shares):
    ends = [round(end * len(y)) for end in np.cumsum(shares)[:-1]]
    return np.split(np.random.default_rng(SEED).permutation(len(y)), ends)


def iterative(y, shares):
    """Run the function behind iterative-stratification's splitters, which takes any shares."""
    rng = np.random.RandomState(SEED)
    order = rng.permutation(len(y))
    parts = ml_stratifiers.IterativeStratification(
        y[order].astype(bool), np.array(shares, dtype=float), rng
    )
    return [order[parts == part] for part in range(len(shares))]


def iterative_by_patient(y, shares, patient):
    """Stratify the patients, each with all the labels that it ever has."""
    codes = np.unique(patient, return_inverse=True)[1]
    ever = np.zeros((codes.max() + 1, y.shape[1]), dtype=y.dtype)
    np.maximum.at(ever, codes, y)
    return [np.flatnonzero(np.isin(codes, part)) for part in iterative(ever, shares)]


def folds(splitter, y, shares, groups=None):
    cv = splitter(len(shares), shuffle=True, random_state=SEED)
    return [test for _, test in cv.split(y, y, groups)]


def rarest_label(y):
    """Give each row one class, for splitters that take no more."""
    rarest_first = np.argsort(y.sum(axis=0))
    return np.where(y.any(axis=1), y[:, rarest_first].argmax(axis=1), -1)


def deviation(columns, parts, shares):
    """Sum the rows by which counts miss the floor or the ceiling of their ideal."""
    totals, missed = columns.sum(axis=0, dtype=int), 0
    for rows, share in zip(parts, shares, strict=True):
        counts, scaled = columns[rows].sum(axis=0, dtype=int), totals * share.numerator
        low, high = scaled // share.denominator, -(-scaled // share.denominator)
        missed += int(np.sum(np.maximum(low - counts, 0) + np.maximum(counts - high, 0)))
    return missed


def rated(y, parts, shares):
    """Return the deviations of labels, sizes and pairs of labels, and the absences."""
    common = y[:, np.argsort(y.sum(axis=0))[-20:]]
    first, second = np.triu_indices(common.shape[1], 1)
    return {
        "deviation": deviation(y, parts, shares),
        "of sizes": deviation(np.ones((len(y), 1)), parts, shares),
        "of label pairs": deviation(common[:, first] & common[:, second], parts, shares),
        "absent": sum(int(np.sum(~y[rows].any(axis=0))) for rows in parts),
    }


def by_rows(folder, quick):
    methods = {"this library": ours, "iterative-stratification": iterative, "random": at_random}
    for layout, shares in LAYOUTS.items():
        rows = []
        for name in SETS[:1] if quick else SETS:
            y = datasets.label_matrix(folder, name)
            for method, split in methods.items():
                parts, seconds = harness.cpu_timed(split, y, shares)
                rows.append(
                    {"data": name, "method": method, **rated(y, parts, shares), "seconds": seconds}
                )
        harness.show(f"Unrelated rows, {layout}", rows)


def by_patients(folder, quick):
    kept = slice(2000 if quick else None)
    y = datasets.label_matrix(folder, "chestxray14")[kept]
    patient, sex = (column[kept] for column in datasets.chest_patients(folder))
    by_sex = np.hstack([y * (sex == value)[:, None] for value in np.unique(sex)])
    classes = rarest_label(y)
    methods = {
        "this library": lambda shares: ours(y, shares, patient),
        "this library, with sex": lambda shares: ours(y, shares, patient, sex),
        "iterative-stratification": lambda shares: iterative_by_patient(y, shares, patient),
        "StratifiedGroupKFold": lambda shares: folds(
            model_selection.StratifiedGroupKFold, classes, shares, patient
        ),
        "GroupKFold": lambda shares: folds(model_selection.GroupKFold, classes, shares, patient),
    }
    for layout, shares in LAYOUTS.items():
        rows = []
        for method, split in methods.items():
            if method.endswith("KFold") and len(set(shares)) > 1:
                continue  # they make only equal parts
            parts, seconds = harness.cpu_timed(split, shares)
            got = np.array([len(np.unique(patient[part])) for part in parts])
            off = np.abs(got / got.sum() / np.array(shares, dtype=float) - 1).max()
            rows.append(
                {
                    "method": method,
                    **rated(y, parts, shares),
                    "of labels by sex": deviation(by_sex, parts, shares),
                    "patients off by": f"{off:.2%}",
                    "seconds": seconds,
                }
            )
        harness.show(f"ChestX-ray14 by patient, {layout}", rows)


def many_rows(folder, quick):
    """Draw ChestX-ray14's label sets at random, and group them at 10 rows to 3 groups."""
    rng, shares = np.random.default_rng(SEED), FIVE_FOLDS
    source = datasets.label_matrix(folder, "chestxray14")
    source_classes, rows = rarest_label(source), []
    cases = [(10**6, False), (10**7, False), (250_000, True), (10**6, True), (4 * 10**6, True)]
    for n_rows, grouped in [(10**4, False), (10**4, True)] if quick else cases:
        drawn = rng.integers(len(source), size=n_rows)
        y, n_groups = source[drawn], n_rows * 3 // 10
        groups = None
        if grouped:
            groups = np.append(np.arange(n_groups), rng.integers(n_groups, size=n_rows - n_groups))
        parts, seconds = harness.cpu_timed(ours, y, shares, groups)
        _, baseline = harness.cpu_timed(
            folds, model_selection.StratifiedKFold, source_classes[drawn], shares
        )
        rows.append(
            {
                "rows": n_rows,
                "groups": n_groups if grouped else "",
                "deviation": deviation(y, parts, shares),
                "seconds": seconds,
                "for each million": seconds * 10**6 / n_rows,
                "StratifiedKFold": baseline,
                "ratio": seconds / baseline,
            }
        )
    harness.show("Many rows, five folds", rows)


def growth(folder, quick):
    """Begin with a tenth of ChestX-ray14's patients, and add the others in batches of 200."""
    kept = slice(3000 if quick else None)
    y = datasets.label_matrix(folder, "chestxray14")[kept]
    patient = np.unique(datasets.chest_patients(folder)[0][kept], return_inverse=True)[1]
    n_patients, sizes, rows = patient.max() + 1, (0.8, 0.1, 0.1), []
    ends = [*range(n_patients // 10, n_patients, 200), n_patients]

    def extend(arrived, parts, seed):
        split = stratified_split(
            y[arrived], sizes, groups=patient[arrived], fixed=parts[arrived], random_state=seed
        )
        return arrived, split.parts

    def batch_alone(arrived, parts, seed):
        new = arrived & (parts < 0)
        return new, stratified_split(y[new], sizes, groups=patient[new], random_state=seed).parts

    def afresh(arrived, parts, seed):
        return extend(arrived, np.full(len(y), -1), seed)

    def grow(step, arrival, ends, seed):
        parts, moved, worst = np.full(len(y), -1), [], []
        for end in ends:
            arrived, before = arrival[patient] < end, parts.copy()
            placed, new_parts = step(arrived, parts, seed)
            parts[placed] = new_parts
            if (old := before >= 0).any():
                moved.append(np.mean(parts[old] != before[old]))
            counts = np.array([y[parts == part].sum(axis=0) for part in range(len(sizes))])
            worst.append(np.abs(counts - np.outer(sizes, counts.sum(axis=0))).max())
        return {
            "old rows moved by a batch": f"{np.mean(moved):.0%}",
            "furthest label at the end": worst[-1],
            "median over batches": np.median(worst),
            "furthest at any time": max(worst),
        }

    for seed in range(SEED, SEED + (1 if quick else 3)):
        # Splitting afresh forgets the past, so the last few batches tell as much as all.
        runs = [(extend, ends), (batch_alone, ends), (afresh, ends[-4:])]
        arrival = np.arange(n_patients)  # the first run takes the patients by their ids
        if seed > SEED:
            runs, arrival = runs[:1], np.random.default_rng(seed).permutation(n_patients)
        for step, batch_ends in runs:
            figures, seconds = harness.cpu_timed(grow, step, arrival, batch_ends, seed)
            rows.append({"seed": seed, "method": step.__name__, **figures})
            rows[-1]["seconds a batch"] = seconds / len(batch_ends)
    harness.show("ChestX-ray14 by patient, 80/10/10, as it grows", rows)


def least_seconds(function, *arguments, **options):
    """Return the least processor time of two calls, which may be very short."""
    call = partial(function, *arguments, **options)
    return min(timeit.repeat(call, timer=time.process_time, repeat=2, number=1))


def unknown_labels(folder, quick):
    """Blank 2% of the cells at random, and compare with the same split of the whole matrix."""
    rng, rows = np.random.default_rng(SEED), []
    sets = {name: datasets.label_matrix(folder, name) for name in SETS[: 1 if quick else -1]}
    if not quick:
        sets["2,000 by 300, at 3%"] = rng.random((2000, 300)) < 0.03
    for (name, y), shares in product(sets.items(), ([Fraction(4, 5), Fraction(1, 5)], FIVE_FOLDS)):
        whole = y.astype(float)
        blanked = np.where(rng.random(y.shape) < 0.02, np.nan, whole)
        seconds, baseline = (least_seconds(ours, marks, shares) for marks in (blanked, whole))
        rows.append(
            {
                "data": name,
                "parts": len(shares),
                "deviation": deviation(blanked == 1, ours(blanked, shares), shares),
                "with none unknown": deviation(y, ours(whole, shares), shares),
                "seconds": seconds,
                "ratio": seconds / baseline,
            }
        )
    harness.show("2% of labels unknown", rows)


def small_extensions(folder, quick):
    """Fix some rows of small random problems, and compare with the same split with none fixed."""
    rng, rows = np.random.default_rng(SEED), []
    for share, by in product((0.5, 0.9), ("an earlier split", "chance")):
        runs = []
        for _ in range(2 if quick else 25):
            n_rows, n_labels = rng.choice([200, 500, 1000, 2000]), rng.choice([3, 8, 15, 30])
            y = rng.random((n_rows, n_labels)) < np.geomspace(0.4, 0.02, n_labels)
            sizes = [(0.8, 0.2), (0.7, 0.15, 0.15), (0.2,) * 5][rng.integers(3)]
            groups = rng.integers(n_rows // 3, size=n_rows) if rng.random() < 0.5 else None
            unit = np.arange(n_rows) if groups is None else groups
            old = (rng.random(n_rows) < share)[unit]
            fixed = np.where(old, rng.choice(len(sizes), n_rows, p=sizes)[unit], -1)
            if by != "chance":
                fixed[old] = stratified_split(y[old], sizes, groups=unit[old], random_state=0).parts
            split = partial(stratified_split, y, sizes, groups=groups, random_state=SEED)
            seconds = least_seconds(split, fixed=fixed)
            runs.append((seconds, least_seconds(split), split(fixed=fixed).deviation))
        seconds, baselines, deviations = np.transpose(runs)
        rows.append(
            {
                "fixed": f"{share:.0%} by {by}",
                "ratio in all": seconds.sum() / baselines.sum(),
                "median": np.median(seconds / baselines),
                "largest": np.max(seconds / baselines),
                "most seconds": seconds.max(),
                "mean deviation": deviations.mean(),
            }
        )
    harness.show("Small splits with fixed rows", rows)


def numbers_and_classes(folder, quick):
    """Compare with giving StratifiedKFold a number's deciles, or two columns' combinations."""
    rng, rows = np.random.default_rng(SEED), []
    stratified = partial(folds, model_selection.StratifiedKFold, shares=FIVE_FOLDS)
    peers = {
        "a number": lambda y: stratified(pd.qcut(y, 10, labels=False)),
        "two columns": lambda y: stratified(y.groupby(list(y)).ngroup()),
    }
    for n_rows in [1000] if quick else [1000, 10**6]:
        columns = {name: rng.choice(list("abcde"), n_rows) for name in ("grade", "site")}
        targets = [(rng.lognormal(size=n_rows), 10), (pd.DataFrame(columns), None)]
        for (name, peer), (y, bins) in zip(peers.items(), targets, strict=True):
            seconds = least_seconds(stratified_split, y, [0.2] * 5, bins=bins, random_state=SEED)
            ratio = seconds / least_seconds(peer, y)
            rows.append({"rows": n_rows, "y": name, "seconds": seconds, "ratio": ratio})
    harness.show("Numbers and columns of classes, five folds", rows)


def linking(folder, quick):
    """Link rows by a patient, who has about 3.5, and a family, which a tenth of them lack."""
    rng, rows = np.random.default_rng(SEED), []
    for n_rows in [10**4] if quick else [10**4, 10**6]:
        n_patients = n_rows * 3 // 10
        patient = rng.integers(n_patients, size=n_rows)
        family = rng.integers(n_patients // 3, size=n_patients)[patient]
        moved = rng.random(n_rows) < 0.001  # these make chains
        family[moved] = rng.integers(n_patients // 3, size=moved.sum())
        numbers = pd.DataFrame({"patient": patient, "family": family}, dtype="Int64")
        numbers.loc[rng.random(n_rows) < 0.1, "family"] = None
        texts = numbers.convert_dtypes(dtype_backend="pyarrow").astype("string[pyarrow]")
        rare = pd.Series(rng.integers(10 * n_rows, size=n_rows)).astype("string[pyarrow]")
        for kind in ("numbers", "P{}", "case {}", "scans/IMG_{}.jpg"):
            before, _, after = kind.partition("{}")
            ids = numbers if kind == "numbers" else before + texts + after
            uses = {"two columns": [ids["patient"], ids["family"]], "one": [ids["patient"]]}
            if kind != "numbers":
                uses["one that seldom repeats"] = [before + rare + after]
            rows.append({"rows": n_rows, "ids": kind.format(17)})
            for use, columns in uses.items():
                baseline = sum(least_seconds(pd.factorize, column) for column in columns)
                rows[-1][use] = least_seconds(related_rows, *columns) / baseline
    harness.show("related_rows, as a multiple of the time of pandas.factorize", rows)


def objects(folder, quick):
    """Give each label of COCO's images a made-up, long-tailed number of objects."""
    present = datasets.label_matrix(folder, "coco")[: 2000 if quick else None]
    rng, shares, rows = np.random.default_rng(SEED), LAYOUTS["70/15/15"], []
    counts = present.astype(int)
    counts[present > 0] = np.minimum(rng.zipf(2.2, np.count_nonzero(present)), 50)
    for method, y in (("counts", counts), ("0 and 1", present)):
        parts, seconds = harness.cpu_timed(ours, y, shares)
        rows.append({"y": method, "deviation of objects": deviation(counts, parts, shares)})
        rows[-1] |= {"of images": deviation(present, parts, shares), "seconds": seconds}
    harness.show("Objects, 70/15/15", rows)


def main():
    every = [by_rows, by_patients, many_rows, growth, small_extensions, unknown_labels]
    every += [objects, numbers_and_classes, linking]
    arguments, parts = harness.choose(harness.parser(__doc__), every)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the tables count the absent labels
        for part in parts:
            part(arguments.data, arguments.quick)


if __name__ == "__main__":
    main()
