"""Files that a release wrote must open, whole, in every later one.

Never write them again. The models were fitted on `colours`, `people` and `people_with_a_proxy`
below, and the JSON files have what they gave at the time.
"""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.base import clone

from skfair_sampling import _restore
from skfair_sampling._core.stored import Stored
from skfair_sampling.vision import ResNet50Classifier, resnet50_features

# The wrapped scikit-learn models warn under any other version of scikit-learn.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
STORED = Path(__file__).with_name("stored")
COLOURS = ["red", "green", "blue"]


def people():
    row = np.arange(600)
    X = np.column_stack([row % 2, np.sin(row), np.cos(3 * row)])
    y = (X[:, 1] + 0.5 * X[:, 0] + np.sin(row**2) > 0.2).astype(int)
    return X, y, np.column_stack([y, X[:, 2] > 0.7, row % 7 == 0]).astype(int)


def people_with_a_proxy():
    X = people()[0]
    return np.column_stack([X, X[:, 0] + np.cos(7 * np.arange(600))])


def colours():
    y = people()[2][:40]
    return 0.5 * y[:, None, None] + np.linspace(0, 0.4, 64).reshape(8, 8, 1), y


@pytest.fixture(scope="module")
def expected():
    return json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((STORED / "estimators-1.0.0.pickle").read_bytes())


def test_samplers(pickled, expected):
    X, y, labels = people()
    coverage, demv = pickled["coverage"], pickled["demv"]
    assert_array_equal(coverage.result_.label_counts, labels[coverage.sample_indices_].sum(axis=0))
    assert (coverage.result_.status, coverage.k_) == ("optimal", 50)
    assert demv.cells_["final"].tolist() == expected["demv"]
    assert len(clone(coverage).fit(X, labels).sample_indices_) == 50
    assert demv.fit(X, y).cells_["final"].tolist() == expected["demv"]


@pytest.mark.parametrize("name", ["resampled", "thresholds", "tuned"])
def test_classifiers(pickled, expected, name):
    assert pickled[name].predict(people()[0][:40]).tolist() == expected[name]
    assert repr(clone(pickled[name])) == repr(pickled[name])


def test_what_a_stored_search_holds(pickled, expected):
    assert pickled["scorer"](pickled["resampled"], *people()[:2]) == pytest.approx(
        expected["scorer"]
    )
    assert pickled["refit"]({"mean_test_a": [1, 0.95, 0], "mean_test_f": [0, 1, 2]}) == 1


def test_resnet_as_a_pickle_and_in_format_version_1(pickled, expected):
    for model in (pickled["resnet"], ResNet50Classifier.load(STORED / "model-v1.safetensors")):
        assert_allclose(model.predict_proba(colours()[0][:8]), expected["resnet"], atol=1e-4)
        assert model.thresholds_.tolist() == expected["resnet thresholds"]
        assert (model.sampler.k, len(model.train_indices_), len(model.history_["loss"])) == (
            20,
            20,
            5,
        )


@pytest.mark.parametrize("name", ["coverage", "demv", "resampled", "thresholds", "tuned", "resnet"])
def test_every_estimator_prints_and_clones_with_its_new_parameters(pickled, name):
    assert repr(clone(pickled[name])) == repr(pickled[name])


def test_a_checkpoint_in_format_version_1_resumes_on_its_own_split(pickled, tmp_path, monkeypatch):
    """The pickled model wrote it. It is found by what it holds, under any name of its kind."""
    old = pickled["resnet"]
    assert old.label_names_ is None
    monkeypatch.chdir(tmp_path)
    save_file(old.weights_, old.weights)
    Path(old.checkpoint).mkdir()
    shutil.copy(STORED / "checkpoint-v1.safetensors", Path(old.checkpoint, f"{0:032}.safetensors"))
    with pytest.warns(UserWarning, match="from release 1.0.0"):
        model = clone(old).set_params(epochs=6).fit(*colours())
    assert {name: values[:5] for name, values in model.history_.items()} == old.history_
    assert model.history_["val_loss"][5] < old.history_["val_loss"][4]
    assert_array_equal(model.validation_indices_, old.validation_indices_)
    (written,) = Path(old.checkpoint).glob("?" * 40 + ".safetensors")
    assert load_file(written)["adam/0"] == 12  # ten steps before, and two more


@pytest.mark.filterwarnings("ignore:The threshold flags every row")
def test_a_checkpoint_in_format_version_1_is_left_to_its_own_fit(pickled, tmp_path, monkeypatch):
    old, (images, y) = pickled["resnet"], colours()
    monkeypatch.chdir(tmp_path)
    save_file(old.weights_, old.weights)
    first, second = (Path(old.checkpoint, f"{number:032}.safetensors") for number in (0, 1))
    first.parent.mkdir()
    shutil.copy(STORED / "checkpoint-v1.safetensors", first)
    monkeypatch.setattr("skfair_sampling.vision._fitting.fine_tune", lambda *_: None)
    for changes, X in [
        ({"random_state": 1}, images),
        ({"learning_rate": 0.5}, images),
        ({"sampler__k": 10}, images),
        ({}, images[::-1]),
    ]:
        assert clone(old).set_params(**changes).fit(X, y).history_["loss"] == []
    with pytest.warns(UserWarning, match='starts afresh.*recipe="paper"'):
        clone(old).set_params(recipe="auto").fit(images, y)
    shutil.copy(first, second)
    with pytest.raises(ValueError, match="Move all but the one"):
        clone(old).fit(images, y)


@pytest.fixture(scope="module")
def expected_1_1():
    return json.loads((STORED / "expected-1.1.0.json").read_text())


@pytest.fixture
def pickled_1_1():
    return pickle.loads((STORED / "objects-1.1.0.pickle").read_bytes())


@pytest.mark.parametrize(("release", "n_classes"), [("1.1.0", 24), ("2.0.0", 35), ("3.0.0", 36)])
def test_every_class_in_a_pickle_can_grow(release, n_classes):
    ours = set()

    def restore_and_record(*arguments):
        ours.add(type(restored := _restore(*arguments)))
        return restored

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            found = super().find_class(module, name)
            if found is _restore:  # from 3.0, pickles name their classes through this
                return restore_and_record
            if module.startswith("skfair_sampling") and isinstance(found, type):
                ours.add(found)
            return found

    with (STORED / f"objects-{release}.pickle").open("rb") as file:
        Recording(file).load()
    assert len(ours) == n_classes
    assert [found for found in ours if not issubclass(found, Stored)] == []


def test_samplers_of_1_1(pickled_1_1, expected_1_1):
    X, _, labels = people()
    limits, copies, herding = (pickled_1_1[name] for name in ("limits", "copies", "herding"))
    rows = limits.sample_indices_
    assert_array_equal(limits.result_.label_counts, labels[rows].sum(axis=0))
    assert (len(set(rows // 3)), limits.result_.unlabelled_rows) == (60, 10)
    refitted = clone(limits).fit(X, labels, groups=np.arange(600) // 3)
    # Its costs depend on a random start, which another release may draw otherwise.
    assert (refitted.result_.status, refitted.result_.unlabelled_rows) == ("optimal", 10)
    assert len(set(refitted.sample_indices_ // 3)) == 60
    assert_allclose(copies.sample_weights_ @ labels, labels[copies.sample_indices_].sum(axis=0))
    assert_allclose(pickled_1_1["weighted"].sample_weights_[:12], expected_1_1["weighted"])
    assert herding.sample_indices_.tolist() == expected_1_1["herding"]
    assert len(herding.fit(X, labels).sample_indices_) == 50


@pytest.mark.parametrize(
    "name",
    [
        *("seeing", "blind", "classes", "labels", "untreated", "untreated classes"),
        *("to a target", "to a recall"),
    ],
)
def test_classifiers_of_1_1(name, pickled_1_1, expected_1_1):
    model = pickled_1_1[name]
    assert model.predict(people_with_a_proxy()[:60]).tolist() == expected_1_1[name]
    assert repr(clone(model)) == repr(model)


def test_a_scorer_and_an_audit_of_1_1(pickled_1_1, expected_1_1, tmp_path):
    X, y, result = people_with_a_proxy(), people()[1], pickled_1_1["audit"]
    score = pickled_1_1["scorer"](pickled_1_1["to a target"], X, y)
    assert score == pytest.approx(expected_1_1["scorer"])
    base_rates = result.rates.query("metric == 'base_rate'")["value"]
    assert_allclose(base_rates, [y[0::2].mean(), y[1::2].mean()])
    assert len(result.findings) == len(expected_1_1["audit"])
    assert result.disparities["significant"].any()
    result.to_html(tmp_path / "audit.html")
    assert "Fairness audit" in (tmp_path / "audit.html").read_text()


def test_a_split_and_its_display_of_1_1(pickled_1_1):
    split, labels = pickled_1_1["split"], people()[2]
    assert_array_equal(split.label_counts, [labels[rows].sum(axis=0) for rows in split.indices])
    assert repr(split).startswith("Split of 600 rows into 2 parts: deviation 0, optimal")
    display = pickled_1_1["display"].plot(Figure().subplots())
    assert_array_equal(display.label_counts, split.label_counts)


@pytest.mark.parametrize("name", ["folds", "group folds", "shuffles"])
def test_splitters_of_1_1(name, pickled_1_1):
    X, _, labels = people()
    groups = np.arange(600) // 4 if name == "group folds" else None
    assert [len(test) for _, test in pickled_1_1[name].split(X, labels, groups)] == [200] * 3


def test_resnet_of_1_1_as_a_pickle_and_in_format_version_2(pickled_1_1, expected_1_1):
    for model in (pickled_1_1["resnet"], ResNet50Classifier.load(STORED / "model-v2.safetensors")):
        assert_allclose(model.predict_proba(colours()[0][:8]), expected_1_1["resnet"], atol=1e-4)
        assert model.thresholds_.tolist() == expected_1_1["resnet thresholds"]
        assert model.label_names_ == COLOURS


def test_a_frozen_model_in_format_version_3():
    expected = json.loads((STORED / "expected-model-v3.json").read_text())
    model, images = ResNet50Classifier.load(STORED / "model-v3.safetensors"), colours()[0][:8]
    assert_allclose(model.predict_proba(images), expected["probabilities"], atol=1e-4)
    assert model.predict(images).tolist() == expected["labels"]
    assert (model.label_names_, model.sampler.k, len(model.train_indices_)) == (COLOURS, 20, 20)
    with pytest.raises(ValueError, match="4 bands"):
        model.predict(np.concatenate([images, images[..., :1]], axis=3))


def test_models_of_1_x_read_images_as_they_were_trained_to(pickled_1_1, expected_1_1, tmp_path):
    """A new model refuses a fourth channel, and 16-bit images that are all dark."""
    images = colours()[0][:8]
    four = np.concatenate([images, images[..., :1]], axis=3)
    ResNet50Classifier.load(STORED / "model-v2.safetensors").save(tmp_path / "again")
    for model in (pickled_1_1["resnet"], ResNet50Classifier.load(tmp_path / "again")):
        assert_allclose(model.predict_proba(four), expected_1_1["resnet"], atol=1e-4)
        assert model.predict((255 * images).astype(np.uint16)).shape == (8, 3)


def test_a_checkpoint_in_format_version_2_is_found_by_its_name(
    pickled, pickled_1_1, expected_1_1, tmp_path, monkeypatch
):
    """The pickled model of 1.1.0 wrote it, starting from the weights of that of 1.0.0."""
    old, (images, y) = pickled_1_1["resnet"], colours()
    monkeypatch.chdir(tmp_path)
    save_file(pickled["resnet"].weights_, old.weights)
    Path(old.checkpoint).mkdir()
    path = Path(old.checkpoint, expected_1_1["checkpoint"])
    shutil.copy(STORED / "checkpoint-v2.safetensors", path)
    y = pd.DataFrame(y, columns=COLOURS)
    with pytest.raises(UserWarning, match='starts afresh.*recipe="paper"'):  # warnings are errors
        clone(old).set_params(recipe="auto").fit(images, y)
    model = clone(old).set_params(epochs=6).fit(images, y)
    assert list(path.parent.glob("*.safetensors")) == [path]
    assert {name: values[:5] for name, values in model.history_.items()} == old.history_
    assert_array_equal(model.train_indices_, old.train_indices_)
    assert load_file(path)["adam/0"] == 12


def colours_on_a_clear_ground():
    images, y = colours()
    alpha = np.broadcast_to(np.arange(8)[:, None] > 1, (40, 8, 8, 1))
    pixels = (255 * np.concatenate([images, alpha], axis=3)).astype(np.uint8)
    return [Image.fromarray(image) for image in pixels], y


@pytest.fixture(scope="module")
def expected_v4():
    return json.loads((STORED / "expected-model-v4.json").read_text())


def test_a_fine_tuned_model_in_format_version_4(expected_v4):
    model, images = (
        ResNet50Classifier.load(STORED / "model-v4.safetensors"),
        colours_on_a_clear_ground()[0],
    )
    assert_allclose(model.predict_proba(images[:8]), expected_v4["probabilities"], atol=1e-4)
    assert model.predict(images[:8]).tolist() == expected_v4["labels"]
    assert (model.recipe, model.fine_tuned_, model.image_size) == ("auto", True, (8, 6))
    assert 0 < len(model._held_out_scores(images)[0]) < 20  # it knows what it was trained on


@pytest.mark.filterwarnings("ignore:The threshold flags every row")
def test_a_checkpoint_in_format_version_3_resumes_to_the_unbroken_fit(
    pickled, expected_v4, tmp_path, monkeypatch
):
    """The model of version 4 wrote it after two of its four epochs."""
    old = ResNet50Classifier.load(STORED / "model-v4.safetensors")
    monkeypatch.chdir(tmp_path)
    save_file(pickled["resnet"].weights_, old.weights)
    path = Path(old.checkpoint, expected_v4["checkpoint"])
    path.parent.mkdir()
    shutil.copy(STORED / "checkpoint-v3.safetensors", path)
    model = clone(old).fit(*colours_on_a_clear_ground())
    assert list(path.parent.iterdir()) == [path]
    for name, values in old.history_.items():
        assert_allclose(model.history_[name], values, rtol=1e-3)


def test_models_from_before_3_0_go_on_dropping_transparency(pickled_2_0, tmp_path):
    images = colours_on_a_clear_ground()[0][:8]
    opaque = [image.convert("RGB") for image in images]
    old = ResNet50Classifier.load(STORED / "model-v3.safetensors")
    old.save(tmp_path / "again")
    for model in (old, pickled_2_0["resnet"], ResNet50Classifier.load(tmp_path / "again")):
        model = copy.copy(model).set_params(memory=tmp_path)
        assert_allclose(model.predict_proba(images), model.predict_proba(opaque), atol=1e-6)
        assert (model.fine_tuned_, model.epochs) == (False, "auto")
    # The features that they have cached are not served to a new model.
    save_file(old.weights_, tmp_path / "weights")
    options = {"image_size": old.image_size, "weights": tmp_path / "weights", "memory": tmp_path}
    assert not np.allclose(
        resnet50_features(images, **options), resnet50_features(opaque, **options)
    )


@pytest.fixture(scope="module")
def expected_2_0():
    return json.loads((STORED / "expected-2.0.0.json").read_text())


@pytest.fixture(scope="module")
def pickled_2_0():
    return pickle.loads((STORED / "objects-2.0.0.pickle").read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        *("confident", "blind", "classes", "untreated", "unknown labels"),
        *("thresholds", "to a recall", "tuned", "resampled"),
    ],
)
def test_classifiers_of_2_0(name, pickled_2_0, expected_2_0):
    model = pickled_2_0[name]
    assert model.predict(people_with_a_proxy()[:60]).tolist() == expected_2_0[name]
    assert repr(clone(model)) == repr(model)


def test_margins_a_scorer_and_a_frozen_resnet_of_2_0(pickled_2_0, expected_2_0):
    X, y = people_with_a_proxy(), people()[1]
    assert_allclose(pickled_2_0["blind"].decision_margin(X[:8]), expected_2_0["margins"], 1e-5)
    score = pickled_2_0["scorer"](pickled_2_0["resampled"], X, y)
    assert score == pytest.approx(expected_2_0["scorer"])
    expected = json.loads((STORED / "expected-model-v3.json").read_text())
    assert pickled_2_0["resnet"].predict(colours()[0][:8]).tolist() == expected["labels"]


def test_samplers_and_splits_of_2_0(pickled_2_0):
    X, _, labels = people()
    for name in ("coverage", "herding"):
        assert len(pickled_2_0[name].sample_indices_) == 50
        assert len(clone(pickled_2_0[name]).fit(X, labels).sample_indices_) == 50
    split = pickled_2_0["split"]
    assert_array_equal(split.label_counts, [2 * labels[rows].sum(axis=0) for rows in split.indices])
    assert (split.parts[:30] == 1).all()
    assert [len(test) for _, test in pickled_2_0["folds"].split(X, labels)] == [200] * 3


def test_results_of_2_0(pickled_2_0, expected_2_0, tmp_path):
    verdict = pickled_2_0["audit"].check(min_disparate_impact=0.8)
    assert verdict.status == pickled_2_0["verdict"].status == expected_2_0["verdict"]
    assert_allclose(pickled_2_0["evaluation"].scores["low"], expected_2_0["evaluation"])
    assert_allclose(pickled_2_0["comparison"].summary["mean"], expected_2_0["comparison"])
    assert pickled_2_0["report"].macro_f1 == pytest.approx(expected_2_0["report"])
    for name in ("audit", "evaluation", "comparison", "split"):
        pickled_2_0[name].to_html(tmp_path / name)
        assert "<table" in (tmp_path / name).read_text()


@pytest.fixture(scope="module")
def expected_3_0():
    return json.loads((STORED / "expected-3.0.0.json").read_text())


@pytest.fixture(scope="module")
def pickled_3_0():
    return pickle.loads((STORED / "objects-3.0.0.pickle").read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        *("seeing", "blind", "blind odds", "classes", "labels", "untreated"),
        *("thresholds", "related", "tuned", "resampled", "each label"),
    ],
)
def test_classifiers_of_3_0(name, pickled_3_0, expected_3_0):
    model = pickled_3_0[name]
    assert model.predict(people_with_a_proxy()[:60]).tolist() == expected_3_0[name]
    assert repr(clone(model)) == repr(model)


def test_margins_a_scorer_and_a_resnet_of_3_0(pickled_3_0, expected_3_0, expected_v4):
    X, y = people_with_a_proxy(), people()[1]
    assert_allclose(pickled_3_0["blind"].decision_margin(X[:8]), expected_3_0["margins"], 1e-5)
    score = pickled_3_0["scorer"](pickled_3_0["seeing"], X, y)
    assert score == pytest.approx(expected_3_0["scorer"])
    chances = pickled_3_0["resnet"].predict_proba(colours_on_a_clear_ground()[0][:8])
    assert_allclose(chances, expected_v4["probabilities"], atol=1e-4)


def test_samplers_and_splits_of_3_0(pickled_3_0, expected_3_0):
    X, labels = people_with_a_proxy(), people()[2]
    for name, rows in expected_3_0["rows"].items():
        assert pickled_3_0[name].sample_indices_.tolist() == rows
        assert len(clone(pickled_3_0[name]).fit(X, labels).sample_indices_) == 50
    assert_allclose(pickled_3_0["demv"].sample_weights_[:12], expected_3_0["weights"])
    split = pickled_3_0["split"]
    assert_array_equal(split.label_counts, [labels[rows].sum(axis=0) for rows in split.indices])
    assert [len(test) for _, test in pickled_3_0["folds"].split(X, X[:, 1])] == [200] * 3


def test_results_of_3_0(pickled_3_0, expected_3_0, tmp_path):
    for verdict in (pickled_3_0["verdict"], pickled_3_0["audit"].check(min_disparate_impact=0.8)):
        assert_allclose(verdict.table["low"], expected_3_0["verdict"])
    assert_allclose(pickled_3_0["evaluation"].by_group["low"], expected_3_0["evaluation"])
    assert_allclose(pickled_3_0["comparison"].pooled["value"], expected_3_0["comparison"])
    pages = [pickled_3_0[name] for name in ("audit", "evaluation", "comparison", "split", "demv")]
    for number, result in enumerate([*pages, pickled_3_0["coverage"].result_]):
        result.to_html(tmp_path / str(number))
        assert "<table" in (tmp_path / str(number)).read_text()
