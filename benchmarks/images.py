"""Measure ResNet50Classifier's scores and speed: python -m benchmarks.images DATA."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import cached_property
from importlib.util import find_spec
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

from benchmarks import datasets, harness, image_speed
from skfair_sampling import FairerCoverageSampler, tune_thresholds
from skfair_sampling.metrics import make_fairness_scorer
from skfair_sampling.vision import ResNet50Classifier, resnet50_features
from skfair_sampling.vision._last_layer import (
    Targets,
    apply_link,
    fit_kernel_layer,
    fit_link,
    probabilities,
)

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
        self.size = 32 if self.quick else arguments.image_size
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


def recipes(setting):
    """Score both recipes and the frozen model. All images that do not train are tested on."""
    arguments = setting.arguments
    models = {
        "frozen": {"fine_tune": False},
        'recipe="auto"': {"epochs": 1 if setting.quick else "auto"},
        'recipe="paper"': {
            "recipe": "paper",
            "patience": 1 if setting.quick else arguments.patience,
        },
    }
    for name, (X, y) in {"UC Merced": setting.uc_merced, "Corel-5k": setting.corel}.items():
        rows = []
        for seed in range(1 if setting.quick else arguments.splits):
            split = train_test_split(
                X, y, train_size=arguments.train_size or 0.8, random_state=seed
            )
            for title, options in models.items():
                model = ResNet50Classifier(
                    batch_size=32, random_state=seed, **setting.reading | options
                )
                _, seconds = harness.cpu_timed(model.fit, split[0], split[2])
                chances = model.predict_proba(split[1])
                scores = _scores(split[3], chances >= model.thresholds_, chances)
                n_epochs = len(model.history_["loss"]) if model.fine_tune else 0
                course = {
                    "epochs": n_epochs,
                    "kept fine-tuned": model.fine_tuned_,
                    "CPU s": seconds,
                }
                rows.append({"model": title, **scores, **course})
        means = pd.DataFrame(rows).groupby("model", sort=False).mean().reset_index()
        harness.show(f"{name} at {setting.size} px, trained on {len(split[0]):,} images", means)


def fine_tuned_pipeline(setting):
    splits = setting.splits(*setting.uc_merced)
    sampling = {"k": 40 if setting.quick else 400, "max_copies": 3, "random_state": 0}
    outputs = _with_a_sampler(splits, sampling, setting.reading | {"epochs": 2, "random_state": 0})
    _show(f"Two epochs on UC Merced, with k={sampling['k']} and max_copies=3", splits, outputs)


def last_layer(setting):
    """Time all that a frozen fit does after the features. Corel-5k's are repeated, with noise."""
    (paths, y), rng = setting.corel, np.random.default_rng(0)
    features, per_image = resnet50_features(paths, **setting.reading), setting.seconds_per_image()

    def fit(features, targets, related):
        layer, scores = fit_kernel_layer(features, targets, related, rng)
        logits = apply_link(layer | fit_link(scores, targets), scores)
        tune_thresholds(targets.truth, probabilities(logits, multi_label=True))

    results = []
    for n_images in (500, 1000) if setting.quick else (5000, 50_000):
        sources = np.arange(n_images) % len(y)
        noise = rng.uniform(0.5, 1.5, (n_images, features.shape[1])).astype(np.float32)
        truth = y[sources].astype(bool)
        targets = Targets(truth, np.ones_like(truth), np.ones(n_images), True)
        seconds = harness.cpu_seconds(fit, features[sources] * noise, targets, sources)
        times = {"last layer": f"{seconds:.0f}", "features": f"{per_image * n_images:.0f}"}
        results.append({"images": n_images, **times, "ratio": seconds / (per_image * n_images)})
    harness.show("CPU seconds", results)


def search(setting):
    """Time a 3 x 3 grid with three folds and a refit, on features that are in `memory`."""
    paths, y = setting.uc_merced
    resnet50_features(paths, **setting.reading)
    shares = [0.25, 0.5, 0.75]
    grid = GridSearchCV(
        make_pipeline(FairerCoverageSampler(random_state=0), ResNet50Classifier(**setting.frozen)),
        {"fairercoveragesampler__k": shares, "fairercoveragesampler__s": shares},
        scoring=make_fairness_scorer("macro_f1"),
        cv=KFold(3, shuffle=True, random_state=0),
        error_score="raise",
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        seconds = {"28 fits": harness.cpu_seconds(grid.fit, paths, y)}
    seconds["the features, once"] = setting.seconds_per_image() * len(y)
    print("Warnings:", *[warning.message for warning in caught] or ["none"])
    harness.show("CPU seconds of a search on UC Merced", [seconds])
    scores = grid.cv_results_["mean_test_score"].reshape(3, 3)
    table = pd.DataFrame(scores, shares, [f"s = {share}" for share in shares])
    harness.show("Its macro F1", table.reset_index(names="k"))


def hpa_samples(setting):
    folder = Path(setting.arguments.data, "images", "hpa_samples")
    table = pd.read_csv(folder / "labels.csv", dtype=str)
    size = 32 if setting.quick else 512
    model = ResNet50Classifier(
        image_size=size, recipe="paper", epochs=3, channel="green", random_state=0
    )
    model.fit(
        [folder / Path(name).name for name in table["file"]], table["Label"].str.get_dummies("|")
    )
    losses = pd.DataFrame({name: model.history_[name] for name in ("loss", "val_loss")})
    harness.show(
        "Three steps of the paper's recipe on the six HPA samples", losses.map("{:.4f}".format)
    )


def speed(setting):
    """Race each installed back end, the release and timm: at 512 px on a GPU, and else at 128."""
    size, n_images = (512, 2000) if image_speed.HAS_GPU else (32 if setting.quick else 128, 32)
    folder, rng = setting.scratch / "grey", np.random.default_rng(0)
    folder.mkdir()
    for number in range(BATCH + n_images):  # grainy grey decodes as slowly as microscopy does
        pixels = rng.integers(32, size=(size, size), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")

    def measure(library, checkout=Path(__file__).parents[1], backend=""):
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "KERAS_BACKEND": backend}
        command = [sys.executable, "-W", "ignore", image_speed.__file__, library, folder, str(size)]
        printed = subprocess.check_output(command, env=environment, text=True)
        return np.array(json.loads(printed.splitlines()[-1]))

    peers = ["timm", *["timm, compiled"] * image_speed.HAS_GPU] if find_spec("timm") else []
    speeds, rows = {peer: measure(peer) for peer in peers}, []
    for backend in filter(find_spec, ("jax", "tensorflow", "torch")):
        others = {peer: speeds[peer] for peer in peers}
        speeds[backend] = measure("ours", backend=backend)
        if setting.arguments.release:
            others["the release"] = measure("ours", setting.arguments.release, backend)
            speeds[f"the release, {backend}"] = others["the release"]
        for other, theirs in others.items():
            training, prediction = speeds[backend] / theirs
            rows.append(
                {"ours on": backend, "over": other, "training": training, "prediction": prediction}
            )
    harness.show(
        f"Images a second, from {n_images:,} files of {size} px",
        [
            {"library": name, "training": own[0], "prediction": own[1]}
            for name, own in speeds.items()
        ],
    )
    harness.show("Ratios of speed", rows)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of a release, to compare with")
    parser.add_argument("--splits", type=int, default=5, help="how many (default: 5)")
    parser.add_argument("--image-size", type=int, default=96, help="for the scores (default: 96)")
    parser.add_argument("--train-size", type=int, help="images for the recipes (default: 80%%)")
    parser.add_argument("--patience", type=int, default=20, help="of the paper's recipe")
    usual = (frozen, pipeline, last_layer, search, hpa_samples, speed)
    arguments, parts = harness.choose(parser, (*usual, recipes, fine_tuned_pipeline), usual)
    warnings.simplefilter("ignore", UserWarning)  # rare labels may have no validation row
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(arguments, scratch)
        for part in parts:
            part(setting)


if __name__ == "__main__":
    main()
