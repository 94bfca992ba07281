"""Repeat the Fairer Coverage paper: python -m benchmarks.reproduce_coverage DATA.

Table 2 and Figure 2 come from the HPA labels. Tables 3 to 5 and Figure 3 need images:
UC Merced and Corel-5k by default, or any folder and label table.
"""

import shutil
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split

from benchmarks import datasets, harness, oracles
from skfair_sampling import FairerCoverageSampler
from skfair_sampling.evaluation import AccumulatedF1Display, LabelCountsDisplay
from skfair_sampling.metrics import label_report
from skfair_sampling.vision import ResNet50Classifier

# The paper's Table 2: the most and the fewest labels that k rows carry, and their mean.
PAPER = {
    1000: (3117, 1000, 2059),
    2000: (5656, 2000, 3828),
    3000: (7656, 3000, 5328),
    4000: (9656, 4000, 6828),
    5000: (11656, 5000, 8328),
    10000: (18846, 16745, 17796),
}
# Each set's loader, and values of k that are about the paper's shares of the training rows.
IMAGE_SETS = {
    "ucmerced": (datasets.uc_merced, (100, 200, 300, 400, 500, 1000)),
    "corel5k": (datasets.corel5k, (250, 450, 700, 900, 1150, 2300)),
}
REPEATS = 3


def labels_part(folder, out):
    y = datasets.hpa_instance(folder)
    y = y[:, np.argsort(-y.sum(axis=0, dtype=int))]
    y = pd.DataFrame(y, columns=[f"p{rank + 1}" for rank in range(y.shape[1])])
    figure, rows = Figure((10, 8), layout="constrained"), []
    for ax, (k, published) in zip(
        figure.subplots(3, 2, sharey=True).flat, PAPER.items(), strict=True
    ):
        sampler = FairerCoverageSampler(k).fit(y, y)
        high, low = (oracles.floor_of(y.to_numpy(), k, share) for share in (1, 0))
        rows.append(
            {
                **{"k": k, "most": high, "fewest": low, "s": sampler.s_},
                "paper": " / ".join(f"{value:,}" for value in published),
                **{"unfairness": sampler.result_.unfairness, "status": sampler.result_.status},
            }
        )
        LabelCountsDisplay.from_estimator(sampler, ax=ax)
        ax.set_title(f"k = {k:,}", loc="right")
    harness.show("Table 2, and the optima", rows)
    figure.savefig(out / "coverage_counts.png", dpi=100)


def read_images(images, table):
    """Read a table of file names and 0/1 columns, or HPA's train.csv (ID and Label)."""
    frame = pd.read_csv(table, dtype={"ID": str, "Label": str})
    if {"ID", "Label"} <= set(frame):
        y = frame["Label"].str.get_dummies("|").drop(columns="18", errors="ignore")
        names = frame["ID"] + "_green.png"
        return np.array([str(images / name) for name in names[y.any(axis=1)]]), y[y.any(axis=1)]
    return np.array([str(images / name) for name in frame.iloc[:, 0]]), frame.iloc[:, 1:]


class Experiment:
    """The labelled images of a set, split 64/16/20 as in the paper."""

    def __init__(self, name, paths, y, image_size):
        labelled = y.any(axis=1).to_numpy()
        paths, y = paths[labelled], y.loc[labelled, y.any()]
        self.name, self.paths, self.y = name, paths, y.to_numpy()
        channel = "green" if paths[0].endswith("_green.png") else None
        self.labels, self.reading = (list(y), {"image_size": image_size, "channel": channel})
        known, self.test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=0)
        self.train, self.valid = train_test_split(known, test_size=0.2, random_state=0)

    def __repr__(self):  # what its finished work is filed under
        return joblib.hash(([Path(path).name for path in self.paths], self.y, self.reading))


def trial(experiment, out, epochs, k, method, seed):
    """Train on one subset, and score each label. With no `epochs` the network is frozen."""
    y, train, valid, test = (experiment.y, experiment.train, experiment.valid, experiment.test)
    sampler = FairerCoverageSampler(k, random_share=float(method != "fair"), random_state=seed)
    X, mode = experiment.paths, {"fine_tune": False}
    if epochs:
        mode = {
            "recipe": "paper",
            "epochs": epochs,
            "checkpoint": out / "checkpoints",
            "verbose": True,
        }
    model = ResNet50Classifier(
        sampler=sampler,
        thresholds="paper",
        memory=out / "features",
        random_state=seed,
        **mode,
        **experiment.reading,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # small subsets lack labels
        model.fit(X[train], y[train], X_val=X[valid], y_val=y[valid])
        if epochs:
            shutil.rmtree(out / "checkpoints")
        return label_report(y[test], model.predict(X[test]), y_train=y[train])


def images_part(experiment, out, sizes, repeats, epochs):
    def repeated(k, method):
        setting = experiment, out, epochs, k, method
        return [harness.resumable(out, trial, *setting, seed) for seed in range(repeats)]

    figure, rows = Figure((11, 3.4 * -(-len(sizes) // 2)), layout="constrained"), []
    axes = figure.subplots(-(-len(sizes) // 2), 2, squeeze=False).flat
    for k, ax in zip(sizes, axes, strict=False):
        for method in ("random", "fair"):
            reports = repeated(k, method)
            rows.append(_summary(k, method, reports))
            labels = [experiment.labels[label] for label in reports[0].labels]
            f1 = np.mean([report.f1 for report in reports], axis=0)
            AccumulatedF1Display(labels, f1, name=method).plot(ax)
        ax.set_title(f"k = {k:,}", loc="right")
    rows.append(_summary(len(experiment.train), "all rows", repeated(1.0, "random")))
    harness.show(f"Tables 3 to 5 on {experiment.name}: test scores, over {repeats} repeats", rows)
    figure.savefig(out / f"coverage_f1_{experiment.name}.png", dpi=90)


def _summary(k, method, reports):
    scores = pd.DataFrame(reports)
    return {
        **{"k": k, "subset": method},
        "macro F1": f"{scores['macro_f1'].mean():.3f} ± {scores['macro_f1'].std():.3f}",
        "commoner half": scores["commoner_half"].mean(),
        "rarer half": scores["rarer_half"].mean(),
        "deviation over labels": scores["deviation"].mean(),
    }


def main():
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--images", type=Path, help="a folder of images, in place of the two public sets"
    )
    parser.add_argument(
        "--table", type=Path, help="its labels: HPA's train.csv, or file names and 0/1 columns"
    )
    parser.add_argument("--sets", choices=IMAGE_SETS, nargs="+", help="which of those two")
    parser.add_argument("--sizes", type=int, nargs="+", help="the values of k")
    parser.add_argument("--image-size", type=int, default=96)
    parser.add_argument(
        "--epochs", type=int, default=0, help="fine-tune (default: frozen features)"
    )
    arguments = parser.parse_args()
    if bool(arguments.images) != bool(arguments.table):
        parser.error("--images and --table go together")
    harness.start(arguments)
    labels_part(arguments.data, arguments.out)
    names = arguments.sets or list(IMAGE_SETS)[: 1 if arguments.quick else None]
    for name in ["yours"] if arguments.images else names:
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.images:
                (paths, y), sizes = (
                    read_images(arguments.images, arguments.table),
                    datasets.HPA_SIZES,
                )
            else:
                load, sizes = IMAGE_SETS[name]
                paths, y = load(arguments.data, scratch)
            sizes, repeats, size = arguments.sizes or sizes, REPEATS, arguments.image_size
            if arguments.quick:
                paths, y, sizes, repeats, size = paths[::10], y[::10], [40, 80], 2, 32
            experiment = Experiment(name, paths, y, size)
            images_part(experiment, arguments.out, sizes, repeats, arguments.epochs)


if __name__ == "__main__":
    main()
