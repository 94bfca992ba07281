"""Loaders for the public data sets. docs/data.md says where each comes from."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

# The DEMV authors' choices: the label, its favourable class, and the unprivileged group.
_CHOICES = {
    "adult": ("income", 1, {"sex": 0, "race": 0}),
    "compas": ("two_year_recid", 0, {"sex": 0, "race": 0}),
    "german": ("credit", 1, {"sex": 0, "age": 0}),
    "cmc": ("contr_use", 2, {"wife_religion": 1, "wife_work": 1}),
    "crime": ("ViolentCrimesClass", 100, {"black_people": 1, "hisp_people": 1}),
    "law": ("gpa", 2, {"race": 1, "gender": 1}),
    "trump": ("political_view", 3, {"gender": 0, "religion": 0}),
    "wine": ("quality", 6, {"alcohol": 0, "type": 1}),
}
TABULAR = tuple(_CHOICES)
HPA_SIZES = (1000, 2000, 3000, 4000, 5000, 10000)
HPA_TRAINING_ROWS = 13_937

_ARCHIVES = {"tmc2007": "tmc2007_500", "coco": "coco2014_labels"}
# file, column, separator, and the word that stands for no label
_JOINED = {
    "hpa": ("hpa_2021_labels", "Label", "|", "18"),
    "chestxray14": ("chestxray14_labels", "labels", "|", "No Finding"),
    "planet": ("planet_amazon_labels", "tags", " ", None),
    "goemotions": ("goemotions", "labels", "|", None),
}


def _table(folder, name):
    path = Path(folder, "multilabel", f"{_JOINED[name][0]}.csv.gz")
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _archive(folder, name):
    return np.load(Path(folder, "multilabel", f"{_ARCHIVES.get(name, name)}.npz"))


def label_matrix(folder, name):
    """Return a multi-label set's labels as a dense 0/1 matrix."""
    if name not in _JOINED:
        with _archive(folder, name) as archive:
            return archive["Y"]
    _, column, separator, none = _JOINED[name]
    sets = [set(text.split(separator)) - {none} for text in _table(folder, name)[column]]
    return MultiLabelBinarizer().fit_transform(sets).astype(np.uint8)


def chest_patients(folder):
    """Return the patient and the sex of each ChestX-ray14 image."""
    table = _table(folder, "chestxray14")
    return table["patient_id"].to_numpy(dtype=int), table["sex"].to_numpy(dtype=str)


def hpa_instance(folder):
    """Return as many labelled HPA rows as the paper trains on, taking the first."""
    y = label_matrix(folder, "hpa")
    return y[y.any(axis=1)][:HPA_TRAINING_ROWS]


def features(folder, name):
    """Return a multi-label set's features: a matrix, or GoEmotions' texts."""
    if name == "goemotions":
        return _table(folder, name)["text"].to_numpy(dtype=object)
    with _archive(folder, name) as archive:
        if "X" in archive:
            return archive["X"]
        parts = archive["X_data"], archive["X_indices"], archive["X_indptr"]
        return sparse.csr_matrix(parts, shape=archive["X_shape"])


def _image_set(folder, archive, scratch):
    with zipfile.ZipFile(Path(folder, "images", archive)) as file:
        file.extractall(scratch)
    table = pd.read_csv(Path(scratch, "labels.csv"))
    paths = [str(Path(scratch, "images", Path(name).name)) for name in table.pop("file")]
    return np.array(paths, dtype=object), table


def uc_merced(folder, scratch):
    """Unpack UC Merced into `scratch`, and return its image paths and label frame."""
    return _image_set(folder, "ucmerced_multilabel_96.zip", scratch)


def corel5k(folder, scratch):
    """Unpack Corel-5k into `scratch`, and return its paths and the labels of 15 rows or more."""
    paths, table = _image_set(folder, "corel5k.zip", scratch)
    y = table["labels"].str.get_dummies("|")
    return paths, y.loc[:, y.sum() >= 15]


@dataclass(frozen=True)
class Tabular:
    """A tabular set with the DEMV authors' choice of groups and favourable class."""

    X: pd.DataFrame
    y: pd.Series
    sensitive: list
    pos_label: int
    unprivileged: dict

    @property
    def fairness(self):
        """The keyword arguments that metrics and scorers share."""
        return {"pos_label": self.pos_label, "unprivileged": self.unprivileged}


def tabular(folder, name):
    label, pos_label, unprivileged = _CHOICES[name]
    X = pd.read_csv(Path(folder, "tabular", f"{name}.csv.gz"))
    y = X.pop(label)
    # One float block: scikit-learn converts a frame of many blocks slowly.
    X = pd.DataFrame(X.to_numpy(dtype=float), columns=X.columns)
    return Tabular(X, y, list(unprivileged), pos_label, dict(unprivileged))
