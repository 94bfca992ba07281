"""The ResNet50 estimator."""

from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.containers import check_target, read_weights
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.parameters import check_number, make_rng
from skfair_sampling._core.split import hold_out
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._follow import check_sampler
from skfair_sampling.classifiers._thresholds import read_candidates, search_thresholds
from skfair_sampling.vision import _protocol, _storage, _training
from skfair_sampling.vision._features import all_images, run
from skfair_sampling.vision._images import Reader
from skfair_sampling.vision._resnet import Network
from skfair_sampling.vision._weights import backbone_weights

_KIND = "ResNet50Classifier"
_FINE_TUNING_RATE = 1e-5
_HEAD_RATE = 1e-3
_FREE_TO_CHANGE = ("checkpoint", "epochs", "patience", "thresholds", "verbose")


class ResNet50Classifier(Stored, ClassifierMixin, BaseEstimator):
    """Classify images with a Keras ResNet50, and tune a threshold for each label.

    The defaults are the protocol of the Fairer Coverage paper: sigmoid outputs, binary
    cross-entropy and Adam, with early stopping and thresholds on validation rows. They
    want a GPU; on a laptop, set ``fine_tune=False`` and a smaller `image_size`. For a
    class vector the outputs are a softmax, and the likeliest class is predicted.

    Parameters
    ----------
    image_size : int, default=512
        Every image is resized to a square of this many pixels a side.
    fine_tune : bool, default=True
        Whether to train the whole network. False computes the features once, holds them
        in memory (8 kB an image) and trains only the last layer.
    epochs : int, default=200
        The most passes over the training rows. The best epoch's weights are kept.
    sampler : sampler, default=None
        Resamples the training rows, after the validation rows are split off. It sees
        the labels and not the images. If it has no seed, it gets one from `random_state`.
    weights : "imagenet", path or None, default="imagenet"
        The starting point: ``timm/resnet50.a1_in1k`` from the Hugging Face hub at a
        pinned revision, a safetensors file in that layout, or random weights.
    channel : {"red", "green", "blue"}, int or tuple of three ints, default=None
        The one colour or band to use, shown to the network as grey, or the three bands to
        show as red, green and blue. Bands are numbered from 0. None uses the first three.
    bit_depth : int, default=None
        The bits in use in images stored with more than 8, such as 12 for many cameras.
        None means 16 for 16-bit types, 8 for other integers, and 0 to 1 for floats.
    value_range : tuple of two numbers, default=None
        The values that stand for black and white, in place of `bit_depth`, such as
        ``(0, 10000)`` for reflectance. Values beyond them are clipped.
    flips : bool, default=False
        Whether to flip training images at random, left to right and top to bottom.
    batch_size : int, default=16
        The number of images that go through the network at once.
    learning_rate : float or "auto", default="auto"
        Adam's first rate. ``"auto"`` is 1e-5 with `fine_tune`, and 1e-3 without.
    patience : int, default=20
        Training stops after this many epochs with no lower validation loss.
    lr_patience : int, default=10
        The learning rate falls tenfold after this many.
    train_batch_norm : bool, default=False
        Whether fine-tuning updates batch normalisation, whose statistics drift on small
        batches. It always does from random weights.
    validation_fraction : float, default=0.2
        The share of rows to validate on, unless ``X_val`` is given. The split keeps rare
        labels on both sides.
    thresholds : "auto", "all" or array-like, default="auto"
        The values to try: 0.01 to 1.00 in steps of 0.01, every distinct score, or a list.
    checkpoint : path, default=None
        A folder that gets a checkpoint after every epoch. A fit with the same data and
        parameters resumes from it; `epochs` and `patience` may be raised.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Decides the split, the order of the rows and the flips. No global random state is
        read or changed, even with None.

    Attributes
    ----------
    thresholds_ : ndarray of shape (n_labels,) or None
        Each label's threshold, of best F1 on the validation rows. None for classes.
    history_ : dict of list
        For each epoch, the ``loss``, ``val_loss`` and ``learning_rate``.
    classes_ : ndarray
        The classes, or the positions of the labels.
    weights_ : dict of ndarray
        The network's weights, named as in timm.
    sampler_ : sampler or None
        The fitted clone of `sampler`. :meth:`save` keeps its parameters only.
    train_indices_ : ndarray
        The rows of X that were trained on, after the split and the sampler.
    validation_indices_ : ndarray
        The rows of X that were validated on. Empty if ``X_val`` was given.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.vision import ResNet50Classifier
    >>> y = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]] * 10)
    >>> images = np.broadcast_to(y[:, None, None, :], (30, 8, 8, 3)).astype(float)
    >>> model = ResNet50Classifier(
    ...     image_size=32, fine_tune=False, epochs=5, weights=None, random_state=0
    ... )
    >>> model.fit(images, y).predict(images[:3])
    array([[1, 0, 0],
           [0, 1, 0],
           [1, 0, 1]])
    """

    def __init__(
        self,
        *,
        image_size: int = 512,
        fine_tune: bool = True,
        epochs: int = 200,
        sampler: Any = None,
        weights: Any = "imagenet",
        channel: Any = None,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        flips: bool = False,
        batch_size: int = 16,
        learning_rate: float | str = "auto",
        patience: int = 20,
        lr_patience: int = 10,
        train_batch_norm: bool = False,
        validation_fraction: float = 0.2,
        thresholds: Any = "auto",
        checkpoint: PathLike | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.image_size = image_size
        self.fine_tune = fine_tune
        self.epochs = epochs
        self.sampler = sampler
        self.weights = weights
        self.channel = channel
        self.bit_depth = bit_depth
        self.value_range = value_range
        self.flips = flips
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.patience = patience
        self.lr_patience = lr_patience
        self.train_batch_norm = train_batch_norm
        self.validation_fraction = validation_fraction
        self.thresholds = thresholds
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        **sampler_params: Any,
    ) -> Self:
        """Split, resample the training part, train, and tune the thresholds.

        Parameters
        ----------
        X : sequence of paths, or array of shape (n_images, height, width[, channels])
            The images, of any sizes. Files are read batch by batch.
        y : array-like or sparse matrix of shape (n_images, n_labels) or (n_images,)
            A 0/1 matrix of labels, or a vector of classes.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each row, which follows it through the split and the sampler.
        X_val, y_val : array-like, default=None
            Validation rows. Without them, a share of X is held out.
        **sampler_params : dict
            Arguments for the sampler with one entry per image, such as ``priority``.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._check_arguments(X_val, y_val, sampler_params)
        candidates = read_candidates(self.thresholds)
        reader = self._reader()
        images = all_images(X, reader, self.batch_size)
        check_target(X, y)
        labels, weights = read_labels(y), read_weights(sample_weight, len(images))
        if len(labels.names) < 2:
            raise ValueError(f"y has only one class, {labels.names[0]!r}. Pass two or more.")
        data = images.items, labels.per_row(), weights, X_val, y_val, sampler_params
        schedule = self._schedule(labels.is_matrix, data)
        rng = np.random.default_rng(schedule.seed)

        rows, held_out = images.rows, images.rows[:0]
        if X_val is None:
            rows, held_out = hold_out(labels, self.validation_fraction, rng)
            valid = _protocol.rows_of(images, labels, weights, held_out)
        else:
            given = all_images(X_val, reader, self.batch_size, "X_val")
            valid = _protocol.given_validation(given, y_val, labels)
        sampler = None
        if self.sampler is not None:
            sampler, rows = _protocol.resampled(
                self.sampler, y, rows, len(images), schedule.seed, sampler_params
            )
        train = _protocol.rows_of(images, labels, weights, rows)

        backbone = backbone_weights(self.weights, rng)
        if self.fine_tune:
            train_batch_norm = self.train_batch_norm or self.weights is None
            trained = _training.fine_tune(backbone, train, valid, schedule, train_batch_norm)
        else:
            trained = _training.train_head(backbone, train, valid, schedule)
        self.thresholds_: Any = None
        if labels.is_matrix:
            scores = expit(trained.logits.astype(float))
            self.thresholds_ = search_thresholds(
                valid.truth, scores, candidates, labels.names, valid.weights
            )
        self.classes_ = np.array(range(len(labels.names)) if labels.is_matrix else labels.names)
        self.weights_, self.history_, self.sampler_ = (trained.weights, trained.history, sampler)
        self.train_indices_, self.validation_indices_ = rows, held_out
        self._networks: dict[int, Network] = {}
        return self

    def _check_arguments(self, X_val: Any, y_val: Any, sampler_params: Any) -> None:
        for name in ("epochs", "patience", "lr_patience"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("validation_fraction", self.validation_fraction, 0, 1, exclusive=True)
        if self.learning_rate != "auto":
            check_number('learning_rate, unless "auto",', self.learning_rate, 0)
        check_sampler(self.sampler)
        if (X_val is None) != (y_val is None):
            raise ValueError("Only one of X_val and y_val was given. Pass both or neither.")
        if sampler_params and self.sampler is None:
            raise TypeError(
                f"fit got {', '.join(sampler_params)}, but there is no sampler to take "
                "it. Check the spelling, or set sampler."
            )

    def _reader(self) -> Reader:
        return Reader(self.image_size, self.channel, self.bit_depth, self.value_range)

    def _schedule(self, multi_label: bool, data: Any) -> _training.Schedule:
        unseeded = self.random_state is None
        rng = np.random.default_rng() if unseeded else make_rng(self.random_state)
        seed, path = int(rng.integers(2**32)), None
        if self.checkpoint is not None:
            # Named by what it depends on, so folds and candidates can share a folder.
            defaults = ResNet50Classifier().get_params()
            fixed = {
                name: value
                for name, value in self.get_params(deep=False).items()
                if name not in _FREE_TO_CHANGE and value != defaults.get(name)
            }
            name = joblib.hash((fixed, data), coerce_mmap=True)
            path = Path(self.checkpoint, f"{name}.safetensors").expanduser()
            if path.exists():
                seed = _storage.read_arrays(path, _training.CHECKPOINT, header_only=True)[1]["seed"]
        auto = _FINE_TUNING_RATE if self.fine_tune else _HEAD_RATE
        return _training.Schedule(
            epochs=self.epochs,
            learning_rate=auto if self.learning_rate == "auto" else float(self.learning_rate),
            patience=self.patience,
            lr_patience=self.lr_patience,
            flips=self.flips,
            multi_label=multi_label,
            seed=seed,
            checkpoint=path,
            verbose=self.verbose,
        )

    def predict_proba(self, X: Any) -> FloatArray:
        """Estimate the probability of each label or class.

        Parameters
        ----------
        X : sequence of paths, or array of shape (n_images, height, width[, channels])
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_labels)
            For a class vector, each row sums to 1.
        """
        check_is_fitted(self, "weights_")
        images = all_images(X, self._reader(), self.batch_size)
        if self.image_size not in self._networks:
            self._networks = {self.image_size: Network(self.weights_, self.image_size)}
        logits = run(self._networks[self.image_size], images, self.verbose).astype(float)
        return softmax(logits, axis=1) if self.thresholds_ is None else expit(logits)

    def predict(self, X: Any) -> Any:
        """Predict the labels that reach their thresholds, or the likeliest class.

        Parameters
        ----------
        X : sequence of paths, or array of shape (n_images, height, width[, channels])
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_labels) or (n_images,)
            A 0/1 matrix of labels, or classes.
        """
        scores = self.predict_proba(X)
        if self.thresholds_ is None:
            return self.classes_[scores.argmax(axis=1)]
        return (scores >= self.thresholds_).astype(int)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, atomically and without pickle.

        Parameters
        ----------
        path : path
            The file to write or replace, by convention named ``*.safetensors``.
        """
        check_is_fitted(self, "weights_")
        about = {
            "params": _storage.encode(self.get_params(deep=False)),
            "classes": _storage.encode(self.classes_),
            "classes_dtype": self.classes_.dtype.str,
            "thresholds": _storage.encode(self.thresholds_),
            "history": self.history_,
        }
        rows = {
            "train_indices": self.train_indices_,
            "validation_indices": self.validation_indices_,
        }
        _storage.write_arrays(path, _KIND, self.weights_ | rows, about)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model that :meth:`save` wrote, on any Keras back end and offline.

        Parameters
        ----------
        path : path
            The file.

        Returns
        -------
        ResNet50Classifier
            The fitted classifier.
        """
        arrays, about = _storage.read_arrays(path, _KIND)
        model = cls(**_storage.decode(about["params"]))
        model.train_indices_ = arrays.pop("train_indices")
        model.validation_indices_ = arrays.pop("validation_indices")
        model.weights_, model.history_, model.sampler_ = arrays, about["history"], None
        model.classes_ = np.array(about["classes"], dtype=about["classes_dtype"])
        model.thresholds_ = about["thresholds"] and np.array(about["thresholds"])
        model._networks = {}
        return model

    def __getstate__(self) -> dict[str, Any]:
        # The graph is rebuilt from `weights_`, so a pickle moves between back ends.
        state = dict(super().__getstate__())
        return state | {"_networks": {}} if "_networks" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags
