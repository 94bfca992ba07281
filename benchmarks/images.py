"""Measure ResNet50Classifier's scores and speed: python -m benchmarks.images DATA."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import cached_property
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from imblearn.pipeline import make_pipeline
from PIL import Image
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, log_loss
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize

from benchmarks import datasets, harness
from skfair_sampling import FairerCoverageSampler, tune_thresholds
from skfair_sampling.metrics import make_fairness_scorer
from skfair_sampling.vision import ResNet50Classifier, resnet50_features
from skfair_sampling.vision._fine_tuning.epochs import run_epoch
from skfair_sampling.vision._fine_tuning.tuner import FineTuner
from skfair_sampling.vision._fitting.fine_tuned import make_schedule
from skfair_sampling.vision._last_layer import fitting
from skfair_sampling.vision._last_layer.layer import apply_link
from skfair_sampling.vision._network.backend import import_keras
from skfair_sampling.vision._network.weights import backbone_weights
from skfair_sampling.vision._reading.images import Reader
from skfair_sampling.vision._reading.stream import all_images, in_order
from skfair_sampling.vision._targets import Targets, probabilities

BATCH = 16
PENALTIES = (0.01, 0.03, 0.1, 0.3)  # of the logistic regression: 1 / C
# A program that runs in the checkout of a release, and exchanges its data through one file.
IN_A_RELEASE = """
import sys, joblib
from imblearn.pipeline import make_pipeline
from skfair_sampling import FairerCoverageSampler
from skfair_sampling.vision import ResNet50Classifier

options, sampling, splits = joblib.load(sys.argv[1])
model, outputs = ResNet50Classifier(**options), []
if sampling:
    model = make_pipeline(FairerCoverageSampler(**sampling), model)
for X_train, X_test, y_train, _ in splits:
    outputs.append((model.fit(X_train, y_train).predict(X_test), model.predict_proba(X_test)))
joblib.dump(outputs, sys.argv[1])
"""


class Setting:
    """The image sets, their splits, and the options that every model shares."""

    def __init__(self, arguments, scratch):
        self.arguments, self.scratch, self.quick = arguments, Path(scratch), arguments.quick
        self.size = 32 if self.quick else 96
        self.reading = {
            "image_size": self.size,
            "memory": str(arguments.out.resolve() / "features"),
        }
        self.frozen = self.reading | {"fine_tune": False, "random_state": 0}

    def _load(self, load):
        paths, y = load(self.arguments.data, self.scratch / load.__name__)
        step = 10 if self.quick else 1
        return paths[::step], y.to_numpy()[::step]

    @cached_property
    def uc_merced(self):
        """The paths and the labels."""
        return self._load(datasets.uc_merced)

    @cached_property
    def corel(self):
        """The paths and the labels."""
        return self._load(datasets.corel5k)

    def splits(self, X, y):
        """Return shuffled 80/20 splits. The method was chosen on the seeds 100 and 101."""
        seeds = range(1 if self.quick else self.arguments.splits)
        return [train_test_split(X, y, test_size=0.2, random_state=seed) for seed in seeds]

    def in_the_release(self, splits, sampling=None):
        """Return the outputs of the release's frozen model, behind a sampler with `sampling`."""
        path, release = self.scratch / "exchange", self.arguments.release.resolve()
        joblib.dump((self.frozen, sampling, splits), path)
        command = [sys.executable, "-W", "ignore", "-c", IN_A_RELEASE, path]
        subprocess.run(
            command, cwd=release, env=os.environ | {"PYTHONPATH": str(release)}, check=True
        )
        return joblib.load(path)

    def seconds_per_image(self):
        """Return the processor time of one image's features, from files and without start-up."""
        paths, options = self.corel[0], {"image_size": self.size}
        resnet50_features(paths[:BATCH], **options)
        few, many = (
            harness.cpu_seconds(resnet50_features, paths[:n], **options)
            for n in (BATCH, 31 * BATCH)
        )
        return (many - few) / (30 * BATCH)


def _outputs(model, splits):
    return [
        (model.fit(X_train, y_train).predict(X_test), model.predict_proba(X_test))
        for X_train, X_test, y_train, _ in splits
    ]


def _scores(y, predicted, chances):
    """Score one test part. Labels that it lacks are left out of the means."""
    if y.ndim == 1:
        return {"accuracy": accuracy_score(y, predicted), "log loss": log_loss(y, chances)}
    shown = y.any(axis=0)
    return {
        "macro F1": f1_score(y[:, shown], predicted[:, shown], average="macro"),
        "mean AP": average_precision_score(y[:, shown], chances[:, shown]),
        "log loss": log_loss(y.ravel(), chances.ravel()),
    }


def _show(title, splits, outputs_by_model):
    rows = []
    for name, outputs in outputs_by_model.items():
        pairs = zip(splits, outputs, strict=True)
        scores = pd.DataFrame([_scores(split[3], *output) for split, output in pairs])
        each = ", ".join(f"{score:.3f}" for score in scores.iloc[:, 0])
        rows.append({"model": name, **scores.mean(), f"{scores.columns[0]} on each split": each})
    harness.show(title, rows)


def _tuned_logistic_regression(X_train, X_test, y_train, _):
    """Choose the penalty and the thresholds on a fifth of the training rows, as is usual."""
    X_train, X_test = (normalize(X - X_train.mean(axis=0)) for X in (X_train, X_test))
    X_fit, X_val, y_fit, y_val = train_test_split(X_train, y_train, test_size=0.2, random_state=0)
    # With no hidden layer this is logistic regression, for all the labels at once.
    models = [
        MLPClassifier((), solver="lbfgs", alpha=alpha, max_iter=100, random_state=0).fit(
            X_fit, y_fit
        )
        for alpha in PENALTIES
    ]
    measure = "accuracy" if y_train.ndim == 1 else "mean AP"
    model = max(
        models, key=lambda m: _scores(y_val, m.predict(X_val), m.predict_proba(X_val))[measure]
    )
    chances = model.predict_proba(X_test)
    if y_train.ndim == 1:
        return model.predict(X_test), chances
    return chances >= tune_thresholds(
        y_val, model.predict_proba(X_val), thresholds="paper"
    ), chances


def frozen(setting):
    paths = setting.uc_merced[0]
    scenes = np.array([Path(path).stem.rstrip("0123456789") for path in paths])
    tasks = {
        "UC Merced": setting.uc_merced,
        "Corel-5k": setting.corel,
        "the scenes of UC Merced": (paths, scenes),
    }
    for name, (X, y) in tasks.items():
        splits, features = setting.splits(X, y), resnet50_features(X, **setting.reading)
        outputs = {
            "frozen": _outputs(ResNet50Classifier(**setting.frozen), splits),
            "logistic regression": [
                _tuned_logistic_regression(*split) for split in setting.splits(features, y)
            ],
        }
        if setting.arguments.release:
            outputs["the release"] = setting.in_the_release(splits)
        _show(f"Frozen features on {name}", splits, outputs)


def _with_a_sampler(splits, sampling, options):
    sampler = FairerCoverageSampler(**sampling)
    return {
        "sampler=": _outputs(ResNet50Classifier(sampler=sampler, **options), splits),
        "pipeline": _outputs(make_pipeline(sampler, ResNet50Classifier(**options)), splits),
    }


def pipeline(setting):
    splits = setting.splits(*setting.uc_merced)
    for k, max_copies in ((0.25, 1), (0.6, 3)):
        sampling = {"k": k, "max_copies": max_copies, "random_state": 0}
        outputs = _with_a_sampler(splits, sampling, setting.frozen)
        if setting.arguments.release:
            outputs["the release's pipeline"] = setting.in_the_release(splits, sampling)
        _show(f"Frozen on UC Merced, with k={k} and max_copies={max_copies}", splits, outputs)


def fine_tuned(setting):
    splits = setting.splits(*setting.uc_merced)
    model = ResNet50Classifier(epochs=1 if setting.quick else 4, random_state=0, **setting.reading)
    outputs, seconds = harness.cpu_timed(_outputs, model, splits)
    title = f"Fine-tuned on UC Merced, in {seconds / len(splits):.0f} CPU seconds a split"
    _show(title, splits, {f"{model.epochs} epochs": outputs})


def fine_tuned_pipeline(setting):
    splits = setting.splits(*setting.uc_merced)
    sampling = {"k": 40 if setting.quick else 400, "max_copies": 3, "random_state": 0}
    outputs = _with_a_sampler(splits, sampling, setting.reading | {"epochs": 2, "random_state": 0})
    _show(f"Two epochs on UC Merced, with k={sampling['k']} and max_copies=3", splits, outputs)


def last_layer(setting):
    """Time all that a frozen fit does after the features. Corel-5k's are repeated, with noise."""
    (paths, y), rng = setting.corel, np.random.default_rng(0)
    features, per_image = resnet50_features(paths, **setting.reading), setting.seconds_per_image()

    def fit(rows):
        layer, scores = fitting.fit_kernel_layer(rows, rng)
        logits = apply_link(layer | fitting.fit_link(scores, rows.targets), scores)
        tune_thresholds(rows.targets.truth, probabilities(logits, multi_label=True))

    results = []
    for n_images in (500, 1000) if setting.quick else (5000, 50_000):
        sources = np.arange(n_images) % len(y)
        noise = rng.uniform(0.5, 1.5, (n_images, features.shape[1])).astype(np.float32)
        truth = y[sources].astype(bool)
        targets = Targets(truth, np.ones_like(truth), np.ones(n_images), True)
        seconds = harness.cpu_seconds(
            fit, fitting.FeatureRows(features[sources] * noise, targets, sources)
        )
        times = {"last layer": f"{seconds:.0f}", "features": f"{per_image * n_images:.0f}"}
        results.append({"images": n_images, **times, "ratio": seconds / (per_image * n_images)})
    harness.show("CPU seconds", results)


def search(setting):
    """Time a 3 x 3 grid with three folds and a refit, on features that are in `memory`."""
    paths, y = setting.uc_merced
    resnet50_features(paths, **setting.reading)
    grid = GridSearchCV(
        ResNet50Classifier(sampler=FairerCoverageSampler(), **setting.frozen),
        {"sampler__k": [0.25, 0.5, 0.75], "sampler__s": [0.25, 0.5, 0.75]},
        scoring=make_fairness_scorer("macro_f1"),
        cv=KFold(3, shuffle=True, random_state=0),
        error_score="raise",
    )
    seconds = {
        "28 fits": harness.cpu_seconds(grid.fit, paths, y),
        "the features, once": setting.seconds_per_image() * len(y),
    }
    harness.show("CPU seconds of a search on UC Merced", [seconds])


def hpa_samples(setting):
    folder = Path(setting.arguments.data, "images", "hpa_samples")
    table = pd.read_csv(folder / "labels.csv", dtype=str)
    size = 32 if setting.quick else 512
    model = ResNet50Classifier(image_size=size, epochs=3, channel="green", random_state=0)
    model.fit(
        [folder / Path(name).name for name in table["file"]], table["Label"].str.get_dummies("|")
    )
    losses = pd.DataFrame({name: model.history_[name] for name in ("loss", "val_loss")})
    harness.show(
        "Three steps with the defaults on the six HPA samples", losses.map("{:.4f}".format)
    )


def throughput(setting):
    (paths, y), n_images = setting.uc_merced, 32 if setting.quick else 320
    harness.show("Images a second; best of 3", race(paths[:n_images], y[:n_images], setting.size))


def full_size(setting):
    """Race at the paper's size, for a GPU. Generated files and weights need no data."""
    size, n_images = (32, 32) if setting.quick else (512, 960)
    paths, rng = [setting.scratch / f"{i}.png" for i in range(n_images)], np.random.default_rng(0)
    for path in paths:  # grainy grey, which decodes as slowly as microscopy does
        Image.fromarray(rng.integers(32, size=(size, size), dtype=np.uint8)).save(path)
    results = race(paths, rng.random((n_images, 18)) < 0.1, size, weights=None)
    harness.show(f"Images a second on {import_keras().backend.backend()}; best of 3", results)


def race(paths, y, size, weights="imagenet"):
    """Time the estimator's own loops on files, and Keras's on the same graph and arrays."""
    images = all_images(paths, Reader(size), BATCH)
    targets = Targets(y.astype(bool), np.ones(y.shape, dtype=bool), np.ones(len(y)), True)
    schedule = make_schedule(ResNet50Classifier(), 0, None)
    backbone = backbone_weights(weights, np.random.default_rng(0))
    network = FineTuner(backbone | fitting.blank_layer(2048, targets), size, True)
    model, pixels = network.model, np.concatenate(list(in_order(images)))
    calls = {
        "training": (
            lambda: run_epoch(network, (images, targets), {"loss": []}, schedule, 1e-5),
            lambda: model.fit(pixels, y.astype(np.float32), batch_size=BATCH, verbose=0),
        ),
        "prediction": (
            lambda: network.predict(in_order(images), len(images)),
            lambda: model.predict(pixels, batch_size=BATCH, verbose=0),
        ),
    }
    results = []
    for name, pair in calls.items():
        # The first round compiles, and so is never the best.
        seconds = [[harness.timed(call)[1] for call in pair] for _ in range(4)]
        ours, bare = len(y) / np.min(seconds, axis=0)
        speeds = {"from files": f"{ours:.1f}", "bare Keras": f"{bare:.1f}"}
        results.append({"work": name, "px": size, **speeds, "ratio": f"{ours / bare:.2f}"})
    return results


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of a release, to compare with")
    parser.add_argument("--splits", type=int, default=5, help="how many (default: 5)")
    usual = (frozen, pipeline, last_layer, search, hpa_samples, throughput)
    arguments, parts = harness.choose(
        parser, (*usual, fine_tuned, fine_tuned_pipeline, full_size), usual
    )
    warnings.simplefilter("ignore", UserWarning)  # rare labels may have no validation row
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(arguments, scratch)
        for part in parts:
            part(setting)


if __name__ == "__main__":
    main()
