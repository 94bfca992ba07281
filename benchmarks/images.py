"""Measure ResNet50Classifier's scores and throughput: python -m benchmarks.images DATA."""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, train_test_split

from benchmarks import datasets, harness
from skfair_sampling import FairerCoverageSampler
from skfair_sampling.metrics import macro_f1, make_fairness_scorer
from skfair_sampling.vision import ResNet50Classifier
from skfair_sampling.vision._fitting import training as _training
from skfair_sampling.vision._fitting.fine_tuning import FineTuner
from skfair_sampling.vision._network.backend import import_keras
from skfair_sampling.vision._network.weights import backbone_weights
from skfair_sampling.vision._reading.images import Reader
from skfair_sampling.vision._reading.stream import all_images, in_order

BATCH = 16


def _split(paths, y, quick, seed=0):
    step = 10 if quick else 1
    return train_test_split(paths[::step], y[::step], test_size=0.2, random_state=seed)


def _row(name, model, X_train, X_test, y_train, y_test):
    seconds = harness.cpu_seconds(model.fit, X_train, y_train)
    losses = model.history_["val_loss"]
    return {
        "model": name,
        "test macro F1": macro_f1(y_test, model.predict(X_test)),
        "epochs": len(losses),
        "validation loss": f"{losses[0]:.3f} to {min(losses):.3f}",
        "CPU seconds": round(seconds),
    }


def frozen(folder, paths, y, quick):
    samplers = {"all rows": None, "k=1000": FairerCoverageSampler(100 if quick else 1000)}
    with tempfile.TemporaryDirectory() as memory:
        rows = [
            {"training rows": name} | _five_splits(_frozen(quick, memory, sampler), paths, y, quick)
            for name, sampler in samplers.items()
        ]
    harness.show("Frozen features on UC Merced, shuffled and split 80/20", rows)


def _frozen(quick, memory=None, sampler=None):
    size = 32 if quick else 96
    return ResNet50Classifier(
        image_size=size, fine_tune=False, sampler=sampler, memory=memory, random_state=0
    )


def _five_splits(model, paths, y, quick):
    scores = []
    for seed in range(1 if quick else 5):
        X_train, X_test, y_train, y_test = _split(paths, y, quick, seed)
        scores.append(macro_f1(y_test, model.fit(X_train, y_train).predict(X_test)))
    each = ", ".join(f"{score:.3f}" for score in scores)
    return {"mean test macro F1": np.mean(scores), "each split": each}


class _Bicubic(ResNet50Classifier):
    def _images(self, X):
        images = super()._images(X)
        return replace(images, reader=replace(images.reader, interpolation="bicubic"))


def resizing(folder, paths, y, quick):
    """Score frozen features when the 96 px images are shrunk, and when they are enlarged."""
    rows = []
    for size in (32,) if quick else (64, 160):
        for name, kind in (("bilinear", ResNet50Classifier), ("bicubic", _Bicubic)):
            with tempfile.TemporaryDirectory() as memory:
                model = kind(**_frozen(quick, memory).get_params() | {"image_size": size})
                rows.append({"px": size, "resizing": name} | _five_splits(model, paths, y, quick))
    harness.show("Frozen features on UC Merced, by how the images are resized", rows)


def grid(folder, paths, y, quick):
    """Time a 3 x 3 grid with three folds and a refit, from an empty cache, beside one fit."""
    paths, y = (paths[::10], y[::10]) if quick else (paths, y)
    model = _frozen(quick, sampler=FairerCoverageSampler())
    clone(model).fit(paths[::50], y[::50])  # so that neither side pays for loading Keras
    middle = harness.cpu_seconds(clone(model).fit, paths, y)
    whole = harness.cpu_seconds(_frozen(quick).fit, paths, y)
    with tempfile.TemporaryDirectory() as memory:
        search = GridSearchCV(
            clone(model).set_params(memory=memory),
            {"sampler__k": [0.25, 0.5, 0.75], "sampler__s": [0.25, 0.5, 0.75]},
            scoring=make_fairness_scorer("macro_f1"),
            cv=KFold(3, shuffle=True, random_state=0),
            error_score="raise",
        )
        searched = harness.cpu_seconds(search.fit, paths, y)
    seconds = {
        "the grid, with memory": searched,
        "one fit of its middle candidate, without": middle,
        "one fit with no sampler, without": whole,
    }
    rows = [
        {"work": name, "CPU seconds": f"{taken:.1f}", "the grid over it": f"{searched / taken:.2f}"}
        for name, taken in seconds.items()
    ]
    harness.show(f"A search on UC Merced; it chose {search.best_params_}", rows)


def fine_tuned(folder, paths, y, quick):
    model = ResNet50Classifier(
        image_size=32 if quick else 96, epochs=2 if quick else 4, random_state=0
    )
    harness.show("Split 0", [_row("fine-tuned", model, *_split(paths, y, quick))])


def hpa_samples(folder, paths, y, quick):
    table = pd.read_csv(Path(folder, "images", "hpa_samples", "labels.csv"), dtype=str)
    paths = [Path(folder, "images", "hpa_samples", Path(name).name) for name in table["file"]]
    model = ResNet50Classifier(epochs=3, channel="green", random_state=0)
    model.set_params(image_size=32 if quick else 512).fit(
        paths, table["Label"].str.get_dummies("|")
    )
    losses = {name: model.history_[name] for name in ("loss", "val_loss")}
    harness.show(
        "Three steps with the defaults on the six HPA samples",
        pd.DataFrame(losses).map("{:.4f}".format),
    )


def throughput(folder, paths, y, quick):
    size, n_images = (32, 32) if quick else (96, 320)
    harness.show(
        "Images a second; best of 3", race(paths[:n_images], np.asarray(y)[:n_images], size)
    )


def full_size(folder, paths, y, quick):
    """Race at the paper's size, for a GPU. Generated files and weights need no data."""
    size, n_images, rng = *((32, 32) if quick else (512, 960)), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{i}.png") for i in range(n_images)]
        for path in paths:  # grainy grey, which decodes as slowly as microscopy does
            Image.fromarray(rng.integers(32, size=(size, size), dtype=np.uint8)).save(path)
        results = race(paths, rng.random((n_images, 18)) < 0.1, size, weights=None)
    harness.show(f"Images a second on {import_keras().backend.backend()}; best of 3", results)


def race(paths, y, size, weights="imagenet"):
    """Time the estimator's own loops on files, and Keras's on the same graph and arrays."""
    images = all_images(paths, Reader(size, None, None), BATCH)
    rows = _training.Rows(images, y.astype(bool), np.ones(len(y)))
    schedule = _training.Schedule(1, 1e-5, 20, 10, False, True, 0, None, False)
    backbone = backbone_weights(weights, np.random.default_rng(0))
    network = FineTuner(backbone | _training.new_head(2048, rows, schedule), size, True)
    model, pixels = network.model, np.concatenate(list(in_order(images)))
    calls = {
        "training": (
            lambda: _training.run_epoch(network, rows, {"loss": []}, schedule, 1e-5),
            lambda: model.fit(pixels, y.astype(np.float32), batch_size=BATCH, verbose=0),
        ),
        "prediction": (
            lambda: network.logits(images),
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
    usual = (frozen, grid, hpa_samples, throughput)
    every = (*usual, resizing, fine_tuned, full_size)
    arguments, parts = harness.choose(harness.parser(__doc__), every, usual)
    warnings.simplefilter("ignore", UserWarning)  # six images cannot validate every label
    with tempfile.TemporaryDirectory() as scratch:
        generated = parts == [full_size]
        paths, y = (None, None) if generated else datasets.uc_merced(arguments.data, scratch)
        for part in parts:
            part(arguments.data, paths, y, arguments.quick)


if __name__ == "__main__":
    main()
