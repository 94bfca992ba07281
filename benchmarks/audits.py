"""Check the audit's error rates, power and speed: python -m benchmarks.audits DATA.

The data is simulated, so that the truth is known, and DATA is not read.
"""

from collections import Counter
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, selection_rate
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from benchmarks import harness
from skfair_sampling.evaluation import audit

RUNS = 1000
FOUR_FIFTHS = {"min_disparate_impact": 0.8}
SIGNAL = 0.7  # the correlation of a score with what decides its label
ALIKE = 0.7  # the correlation between related rows


class Setting(NamedTuple):
    """How a sample is drawn."""

    draws: tuple[int, ...]  # in each sensitive group
    shares: tuple[float, ...] = (0.3,)  # of each label
    related: bool = False
    weights: str | None = None  # "log-normal", or "thinned": one negative in ten, at weight 10
    strata: int = 0


def draw_rows(setting, rng):
    """Return each row's draw and sensitive group."""
    n_draws = sum(setting.draws)
    # Most patients have a row or two, and a few have dozens.
    rows = np.ceil(rng.lognormal(0.5, 1, n_draws)).astype(int) if setting.related else 1
    draw = np.repeat(np.arange(n_draws), rows)
    return draw, np.repeat(np.arange(len(setting.draws)), setting.draws)[draw]


def normal(rng, draw, n_labels):
    """Return standard normal values, which are correlated within a draw."""
    shared = rng.normal(size=(draw.max() + 1, n_labels))[draw]
    return np.sqrt(ALIKE) * shared + np.sqrt(1 - ALIKE) * rng.normal(size=shared.shape)


def decisions(setting, rng, ratio=1.0):
    """Audit decisions in which the second group's rate is `ratio` times the others'."""
    draw, group = draw_rows(setting, rng)
    rate, stratum = np.full(len(draw), setting.shares[0]), None
    if setting.strata:  # the first group applies where more are selected
        place = rng.beta(np.where(group == 0, 2, 1), np.where(group == 0, 1, 2))
        stratum = (place * setting.strata).astype(int)
        rate *= 0.3 + 1.4 * (stratum + 0.5) / setting.strata
    selected = normal(rng, draw, 1)[:, 0] > stats.norm.isf(rate * np.where(group == 1, ratio, 1))
    weights = rng.lognormal(size=len(draw)) if setting.weights else None
    if setting.weights == "thinned":
        weights = np.where(selected, 1, 10 * (rng.random(len(draw)) < 0.1))
    return audit(
        y_pred=selected,
        pos_label=True,
        sensitive_features=group,
        within=stratum,
        groups=draw if setting.related else None,
        sample_weight=weights,
    )


def statuses(audits, limit):
    return shares(own.check(min_disparate_impact=limit) for own in audits)


def shares(verdicts):
    counts = Counter(own.status for own in verdicts)
    return {s: f"{counts[s] / counts.total():.1%}" for s in ("failed", "inconclusive", "passed")}


def false_failures(quick):
    settings = {
        "Two groups": Setting((3000, 2000)),
        "Tiny groups": Setting((1000, 30, 12, 5, 2)),
        "Log-normal weights": Setting((1000, 200), weights="log-normal"),
        "Thinned negatives": Setting((10000, 1000), (0.05,), weights="thinned"),
        "Related rows": Setting((400, 100), related=True),
        "5 strata": Setting((1000, 600), strata=5),
        "200 strata": Setting((1000, 600), strata=200),
        "Strata, tiny groups": Setting((1000, 30, 12, 5, 2), (0.05,), strata=5),
        "Strata, thinned": Setting((6000, 2000), (0.05,), weights="thinned", strata=30),
        "Strata, related rows": Setting((400, 200), related=True, strata=30),
        "All at once": Setting((600, 100, 8), related=True, weights="log-normal", strata=10),
    }
    rows = []
    for seed, (name, setting) in enumerate(settings.items()):
        rng = np.random.default_rng([11, seed])
        audits = (decisions(setting, rng) for _ in range(3 if quick else RUNS))
        rows.append({"setting": name, "failed": statuses(audits, 1)["failed"]})
    harness.show("No true difference, under a limit of 1, which any gap is outside", rows)


def false_passes(quick):
    settings = {
        "Two groups": Setting((2000, 2000), (0.5,)),
        "One small group": Setting((4000, 200), (0.5,)),
        "Log-normal weights": Setting((2000, 1000), (0.5,), weights="log-normal"),
        "Thinned negatives": Setting((10000, 5000), (0.1,), weights="thinned"),
        "Related rows": Setting((800, 500), (0.5,), related=True),
        "5 strata": Setting((2000, 2000), (0.5,), strata=5),
        "200 strata": Setting((2000, 2000), (0.5,), strata=200),
        "Strata, related rows": Setting((800, 500), (0.5,), related=True, strata=30),
    }
    rows = []
    for seed, (name, setting) in enumerate(settings.items()):
        rng = np.random.default_rng([12, seed])
        audits = (decisions(setting, rng, 0.8) for _ in range(3 if quick else RUNS))
        rows.append({"setting": name, "passed": statuses(audits, 0.8)["passed"]})
    harness.show("A true ratio of 0.8, under a limit of 0.8", rows)


def two_groups_exactly(quick):
    """Add up the chances of all tables that get a wrong verdict, in place of simulating them."""
    n = 20 if quick else 2000
    group, place = np.divmod(np.arange(2 * n), n)

    def chance(limit, status, second_rate):
        """Return that of the second count being below the least that does not get `status`."""
        total, second = 0, int(stats.binom.ppf(1e-4, n, second_rate) * 0.9)
        for first in range(*stats.binom.ppf([1e-5, 1 - 1e-5], n, 0.5).astype(int)):
            while second < first:
                hired = place < np.where(group, second, first)
                result = audit(y_pred=hired, pos_label=True, sensitive_features=group)
                if result.check(min_disparate_impact=limit).status not in status:
                    break
                second += 1
            total += stats.binom.pmf(first, n, 0.5) * stats.binom.cdf(second - 1, n, second_rate)
        return total

    # With no difference, either group may come out lower.
    row = {
        "failed, with no difference": f"{2 * chance(1, ['failed'], 0.5):.2%}",
        "passed, at the limit": f"{1 - chance(0.8, ['failed', 'inconclusive'], 0.4):.2%}",
    }
    harness.show(f"Two groups of {n:,} rows, of which half are selected", [row])


def verdicts(quick):
    rng, rows = np.random.default_rng(13), []
    for sizes, rates in [
        ((3696, 2454, 637, 377, 32, 18), (0.45,) * 6),
        ((20000, 4000, 4000, 2000, 12), (0.4,) * 5),
        ((2000, 2000), (0.5, 0.45)),
        ((2000, 2000), (0.5, 0.4)),
        ((1000, 900, 900), (0.3, 0.34, 0.244)),
        ((1000, 60), (0.3, 0.15)),
    ]:
        group = np.repeat(np.arange(len(sizes)), sizes)
        draws = (
            rng.random(len(group)) < np.take(rates, group) for _ in range(3 if quick else RUNS)
        )
        audits = (audit(y_pred=own, pos_label=True, sensitive_features=group) for own in draws)
        rows.append({"rows": sizes, "true rates": rates} | statuses(audits, 0.8))
    harness.show("Verdicts under a limit of 0.8", rows)


def many_small_groups(rng, n_rows, is_fair):
    """Hire a third of the rows, in 100 small groups, at 0.6 of the others' rate."""
    group = np.where(
        rng.random(n_rows) < 1 / 3, rng.integers(2, 102, n_rows), np.arange(n_rows) % 2
    )
    hired = rng.random(n_rows) < np.where(is_fair | (group < 2), 0.5, 0.3)
    return audit(y_pred=hired, pos_label=True, sensitive_features=group).check(**FOUR_FIFTHS)


def pay(rng, n_rows, is_fair, by_job=False):
    """Pay women 0.70 of what men get, in each of four jobs."""
    job, sex = rng.integers(4, size=n_rows), rng.integers(2, size=n_rows)
    paid = np.array([30, 40, 120, 160])[job] * np.where(is_fair | sex, 1, 0.7)
    paid *= rng.lognormal(0, 0.05, n_rows)
    result = audit(y_score=paid, sensitive_features=sex, within=job if by_job else None)
    return result.check(**FOUR_FIFTHS)


def opposite_gaps(rng, n_rows, is_fair):
    """Hire women at half the rate of men in one job, and the reverse in the other."""
    job, sex = rng.integers(2, size=(2, n_rows))
    hired = rng.random(n_rows) < np.where(job == (0 if is_fair else sex), 0.6, 0.3)
    result = audit(y_pred=hired, pos_label=True, sensitive_features=sex, within=job)
    return result.check(**FOUR_FIFTHS)


def loans(rng, n_rows, is_fair, share_unknown=None):
    """Lend with a gap in opportunity of 0.6. Hide the outcomes of the refused, or of a share."""
    sex, repaid = rng.integers(2, size=n_rows), rng.random(n_rows) < 0.6
    lent = rng.random(n_rows) < np.where(repaid, np.where(is_fair | sex, 0.9, 0.3), 0.1)
    is_known = lent if share_unknown is None else rng.random(n_rows) > share_unknown
    result = audit(
        np.where(is_known, repaid, np.nan), 1 * lent, sensitive_features=sex, pos_label=1
    )
    return result.check(max_equal_opportunity=0.1)


def hidden_bias(quick):
    layouts = {
        "Many small groups": many_small_groups,
        "Pay": pay,
        "Pay, within jobs": partial(pay, by_job=True),
        "Opposite gaps in two jobs": opposite_gaps,
        "Outcomes known only if approved": loans,
        "2% of outcomes unknown": partial(loans, share_unknown=0.02),
    }
    rows = []
    for seed, (name, layout) in enumerate(layouts.items()):
        for n_rows in (600, 6000):
            rng, n_runs = np.random.default_rng([17, seed, n_rows]), 2 if quick else RUNS // 2
            biased, fair = (
                shares(layout(rng, n_rows, is_fair) for _ in range(n_runs))
                for is_fair in (False, True)
            )
            rows.append(
                {"layout": name, "rows": n_rows}
                | {f"biased: {status}": biased[status] for status in ("passed", "failed")}
                | {f"fair: {status}": fair[status] for status in ("failed", "passed")}
            )
    harness.show("Bias that a pooled comparison of the large groups would miss", rows)


def ten_groups(quick):
    """Five races crossed with sex, of whom three in ten are hired. One race may be hired less."""

    def verdict(rng, n_rows, race_ratios):
        race = rng.choice(5, n_rows, p=[0.6, 0.18, 0.13, 0.06, 0.03])
        features = {"race": race, "sex": rng.integers(2, size=n_rows)}
        hired = rng.random(n_rows) < 0.3 * np.take(race_ratios, race)
        return audit(y_pred=hired, pos_label=True, sensitive_features=features).check(**FOUR_FIFTHS)

    truths = [
        ("Fair", 10_000, (1, 1, 1, 1, 1)),
        ("Fair", 60_000, (1, 1, 1, 1, 1)),
        ("The 13% group is at .85", 10_000, (1, 1, 0.85, 1, 1)),
        ("The 13% group is at .8", 10_000, (1, 1, 0.8, 1, 1)),
        ("The 3% group is at .6", 10_000, (1, 1, 1, 1, 0.6)),
    ]
    rows = []
    for seed, (name, n_rows, ratios) in enumerate(truths):
        rng = np.random.default_rng([18, seed])
        found = shares(verdict(rng, n_rows, ratios) for _ in range(2 if quick else RUNS))
        rows.append({"truth": name, "rows": n_rows} | found)
    harness.show("Race, sex and their ten combinations, under a limit of 0.8", rows)


def roc_auc(quick):
    """Each column of a matrix is one run, with 30 positive rows of 500."""
    rng, rows, n_runs = np.random.default_rng(14), [], 20 if quick else RUNS
    y = np.tile((np.arange(500) < 30)[:, None], n_runs)
    for shift in (0.74, 1.53, 2.33):
        for size in (1, 2):
            draw = np.arange(500) // size
            given = {"groups": draw if size > 1 else None, "metrics": "roc_auc"}
            scores = shift * y + normal(rng, draw, n_runs)
            found = audit(y, y_score=scores, sensitive_features=[0] * 500, **given).rates
            truth, width = special.ndtr(shift / np.sqrt(2)), (found["high"] - found["low"]).mean()
            rows.append(
                {
                    "true AUC": round(truth, 2),
                    "rows for each patient": size,
                    "coverage": f"{(found['low'].le(truth) & found['high'].ge(truth)).mean():.1%}",
                    "width": width,
                    "over the true spread": width / np.ptp(found["value"].quantile([0.025, 0.975])),
                }
            )
    harness.show("ROC AUC's intervals", rows)


def outcomes(rng, draw, shares):
    """Return labels and probabilities that do not depend on any group."""
    cause, cuts = normal(rng, draw, len(shares)), stats.norm.isf(shares)
    seen = SIGNAL * cause + np.sqrt(1 - SIGNAL**2) * normal(rng, draw, len(shares))
    return cause > cuts, special.ndtr((SIGNAL * seen - cuts) / np.sqrt(1 - SIGNAL**2))


@cache
def true_values(share):
    """Return each metric in the population, from four million rows."""
    y, scores = (
        a.ravel() for a in outcomes(np.random.default_rng(0), np.arange(4 * 10**6), [share])
    )
    chosen = scores >= share
    return {
        "base_rate": share,
        "selection_rate": chosen.mean(),
        "true_positive_rate": chosen[y].mean(),
        "false_positive_rate": chosen[~y].mean(),
        "precision": y[chosen].mean(),
        "error_rate": np.mean(chosen != y),
        "roc_auc": roc_auc_score(y, scores),
        "calibration_gap": 0.0,
    }


def null_audit(setting, rng):
    """Audit one sample of scores. Return whether anything is found, and which intervals hold."""
    draw, group = draw_rows(setting, rng)
    y, scores = outcomes(rng, draw, setting.shares)
    weights = rng.lognormal(size=len(draw)) if setting.weights else None
    if setting.weights == "thinned":
        weights = np.where(y[:, 0], 1, 10 * (rng.random(len(draw)) < 0.1))
    result = audit(
        y.astype(int),
        y_score=scores,
        threshold=setting.shares,
        sensitive_features=group,
        groups=draw if setting.related else None,
        sample_weight=weights,
    )
    rates = result.rates.dropna()
    of_rows = [setting.shares[label % len(setting.shares)] for label in rates["label"]]
    truth = [true_values(share)[m] for share, m in zip(of_rows, rates["metric"], strict=True)]
    covered = rates["low"].le(truth) & rates["high"].ge(truth)
    return result.disparities["significant"].any(), list(zip(rates["metric"], covered, strict=True))


def false_findings(quick):
    settings = {
        "Three groups": Setting((1000, 600, 400)),
        "Tiny groups": Setting((1000, 30, 12, 5, 2)),
        "Rare labels": Setting((1500, 500), (0.002, 0.02)),
        "Related rows": Setting((400, 200, 100), related=True),
        "Log-normal weights": Setting((1000, 600, 400), weights="log-normal"),
        "Thinned negatives": Setting((10000, 1000), (0.05,), weights="thinned"),
        "All at once": Setting((600, 100, 8), (0.01, 0.2), related=True, weights="log-normal"),
    }
    rows = []
    for seed, (name, setting) in enumerate(settings.items()):
        rng, n_audits = np.random.default_rng([15, seed]), 3 if quick else RUNS // 4
        found, held = zip(*(null_audit(setting, rng) for _ in range(n_audits)), strict=True)
        table = pd.DataFrame([pair for own in held for pair in own], columns=["metric", "held"])
        coverage = table.groupby("metric")["held"].mean()
        rows.append(
            {
                "setting": name,
                "with a finding": f"{np.mean(found):.1%}",
                "intervals that hold": f"{table['held'].mean():.1%}",
                "worst metric": f"{coverage.min():.1%} ({coverage.idxmin()})",
            }
        )
    harness.show("No true difference, in any of eight metrics", rows)


def power(quick):
    rng, rows = np.random.default_rng(16), []
    for rate in (0.5, 0.1):
        row = {"rate": f"{rate:.0%}"}
        for size in (100,) if quick else (50, 100, 200, 500, 1000, 2000):
            setting = Setting((2000, size), (rate,))
            biased, fair = (
                statuses((decisions(setting, rng, r) for _ in range(3 if quick else 200)), 0.8)
                for r in (0.7, 1)
            )
            row[f"{size:,}"] = f"{biased['failed']} / {fair['passed']}"
        rows.append(row)
    harness.show("A ratio of 0.7 fails / one of 1 passes, by the second group's rows", rows)


def speed(quick):
    def people(n):
        rng = np.random.default_rng(0)
        values = {"sex": 2, "race": 5, "age": 4}
        features = pd.DataFrame({name: rng.integers(k, size=n) for name, k in values.items()})
        return rng.integers(2, size=n), rng.integers(2, size=n), features

    def audit_and_check(y, predicted, features):
        result = audit(y, predicted, sensitive_features=features, intersections=True)
        return result.findings, result.check(min_disparate_impact=0.8, max_equalized_odds=0.1)

    sizes = (10**4,) if quick else (10**5, 10**6, 10**7)
    rows = [{"rows": n, "seconds": harness.cpu_seconds(audit_and_check, *people(n))} for n in sizes]
    y, predicted, features = people(sizes[0])
    rows[0]["MetricFrame"] = harness.cpu_seconds(
        MetricFrame,
        metrics=selection_rate,
        y_true=y,
        y_pred=predicted,
        sensitive_features=features,
        n_boot=2 if quick else 100,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    harness.show("Three attributes and their intersection, in CPU seconds", rows)


def many_labels(quick):
    rng = np.random.default_rng(0)
    y = rng.random((5000, 20 if quick else 1000)) < 0.05
    decided, group = rng.random(y.shape) < np.where(y, 0.7, 0.03), rng.integers(4, size=5000)
    result, seconds = harness.cpu_timed(audit, y, decided, sensitive_features=group)
    row = {"labels": y.shape[1], "audit": seconds, "findings": harness.cpu_seconds(repr, result)}
    row["verdict"] = harness.cpu_seconds(result.check, max_equalized_odds=0.1)
    harness.show("5,000 rows in four groups, in CPU seconds", [row])


def main():
    parts = [false_failures, false_passes, two_groups_exactly, hidden_bias, ten_groups, verdicts]
    parts += [power, roc_auc, false_findings, speed, many_labels]
    arguments, parts = harness.choose(harness.parser(__doc__), parts)
    for part in parts:
        part(arguments.quick)


if __name__ == "__main__":
    main()
