"""The ResNet50 estimator."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import FloatArray, chunks
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.inputs.containers import check_target
from skfair_sampling._core.inputs.parameters import check_number
from skfair_sampling._core.stored import Stored
from skfair_sampling._core.warn import warn
from skfair_sampling.classifiers._thresholds.search import (
    read_candidates,
    search_thresholds,
    warn_if_all_flagged,
)
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._fitting.data import FitData, aligned, read_fit_data
from skfair_sampling.vision._fitting.protocol import follow_protocol
from skfair_sampling.vision._fitting.sampling import (
    check_arguments,
    check_image_sampler,
    needs_features,
    requests_of,
    takes_groups,
)
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.cache import memory_folder, usable_folder
from skfair_sampling.vision._network.weights import check_weights
from skfair_sampling.vision._reading.images import Reader
from skfair_sampling.vision._reading.stream import Images, all_images
from skfair_sampling.vision._saving.model_file import read_model, write_model

_IMAGES_AT_ONCE = 16_384  # whose features, at 8 kB each, are held while predicting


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
        Resamples the training rows, after the validation rows are split off. A sampler
        that looks at X, such as ``HerdingSampler``, gets the images' features under the
        starting `weights`. If it has no seed, it gets one from `random_state`.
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
        The share of rows to validate on, unless ``X_val`` is given. The split gives each
        side its share of every label, and keeps the rows of each of ``groups`` together.
    thresholds : "auto", "all" or array-like, default="auto"
        The values to try: 0.01 to 1.00 in steps of 0.01, every distinct score, or a list.
    checkpoint : path, default=None
        A folder that gets a checkpoint after every epoch. A fit with the same data and
        parameters resumes from it; `epochs` and `patience` may be raised.
    memory : path or joblib.Memory, default=None
        A folder that keeps each image's frozen features, so that the fits and predictions
        of a search compute them once. With `fine_tune`, only a sampler has a use for them.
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
    label_names_ : list or None
        The names of the labels, in the order of the predictions, if y gave any.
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

    _added_attributes: ClassVar = {"label_names_": None}
    # Searches that pass groups for their own folds alone must keep working.
    __metadata_request__fit: ClassVar = {"groups": False}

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
        memory: Any = None,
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
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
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
            A 0/1 matrix of labels, a column of label lists, or a vector of classes.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each row, which follows it through the split and the sampler.
        groups : array-like of shape (n_images,), default=None
            Marks related rows, such as one patient's images. They go to the same side of
            the split, and on to a sampler that has ``max_per_group``.
        X_val, y_val : array-like, default=None
            Validation rows. Without them, a share of X is held out. Named labels are
            matched to those of y by name.
        **sampler_params : dict
            Arguments for the sampler with one entry per image, such as
            ``sensitive_features``, ``priority`` or ``keep``.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._check_parameters()
        images = self._images(X)
        check_arguments(self.sampler, sampler_params, len(images))
        data = read_fit_data(X, images, y, sample_weight, groups, X_val, y_val, sampler_params)
        self._warn_of_unused(data)
        outcome = follow_protocol(self, data)

        names = data.labels.names
        self.thresholds_: Any = None
        if data.labels.is_matrix:
            _, truth, weights = outcome.validation
            scores = expit(outcome.trained.logits.astype(float))
            candidates = read_candidates(self.thresholds)
            self.thresholds_ = search_thresholds(truth, scores, candidates, names, weights)
            warn_if_all_flagged(self.thresholds_, scores, names, weights)
        self.classes_ = np.array(range(len(names)) if data.labels.is_matrix else names)
        self.label_names_ = names if data.labels.is_named else None
        self.weights_, self.history_ = outcome.trained.weights, outcome.trained.history
        self.sampler_ = outcome.sampler
        self.train_indices_, self.validation_indices_ = outcome.train, outcome.held_out
        self._networks = {self.image_size: outcome.backbone}
        return self

    def _check_parameters(self) -> None:
        for name in ("epochs", "patience", "lr_patience"):
            check_number(name, getattr(self, name), 1, integer=True)
        for name in ("fine_tune", "flips", "train_batch_norm"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        check_number("validation_fraction", self.validation_fraction, 0, 1, exclusive=True)
        if self.learning_rate != "auto":
            check_number('learning_rate, unless "auto",', self.learning_rate, 0)
        read_candidates(self.thresholds)
        check_weights(self.weights)
        check_image_sampler(self.sampler)
        memory_folder(self.memory)
        if self.checkpoint is not None:
            usable_folder("checkpoint", self.checkpoint)

    def _images(self, X: Any) -> Images:
        reader = Reader(self.image_size, self.channel, self.bit_depth, self.value_range)
        return all_images(X, reader, self.batch_size)

    def _warn_of_unused(self, data: FitData) -> None:
        """Name what was asked for and can have no effect. A grid may hold such a mix."""
        frozen_pass = not self.fine_tune or needs_features(self.sampler, data.sampler_params)
        splits_or_samples = data.validation is None or takes_groups(self.sampler)
        is_auto = isinstance(self.thresholds, str) and self.thresholds == "auto"
        unused = {
            "memory has no effect, since fine_tune=True changes the features at every step": (
                memory_folder(self.memory) is not None and not frozen_pass
            ),
            "train_batch_norm has no effect with fine_tune=False": (
                self.train_batch_norm and not self.fine_tune
            ),
            "thresholds has no effect, since y is a vector of classes": (
                not is_auto and not data.labels.is_matrix
            ),
            "groups has no effect, since X_val is given and X is not split": (
                data.groups is not None and not splits_or_samples
            ),
        }
        for message, applies in unused.items():
            if applies:
                warn(f"{message}. Leave it out.", UserWarning)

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
        images = self._images(X)
        memory = None if self.fine_tune else memory_folder(self.memory)
        if self.image_size not in self._networks:
            self._networks = {self.image_size: Backbone(self.weights_, self.image_size)}
        logits = np.empty((len(images), len(self.classes_)))
        for part in chunks(len(images), _IMAGES_AT_ONCE):
            some = replace(images, rows=images.rows[part])
            features = self._networks[self.image_size].features(some, memory, verbose=self.verbose)
            logits[part] = features @ self.weights_["fc.weight"].T + self.weights_["fc.bias"]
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of images whose class, or whole set of labels, is right.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`. Named labels are matched to `label_names_` by name.

        Returns
        -------
        float
            The accuracy.
        """
        check_is_fitted(self, "weights_")
        check_target(X, y, sample_weight=sample_weight)
        if self.thresholds_ is not None:
            known = self.label_names_ or self.classes_.tolist()
            y = aligned(y, "y", known, is_matrix=True, is_named=self.label_names_ is not None)
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, atomically and without pickle.

        Parameters
        ----------
        path : path
            The file to write or replace, by convention named ``*.safetensors``.
        """
        check_is_fitted(self, "weights_")
        write_model(self, path)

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
        model = read_model(cls, path)
        model._networks = {}
        return model

    def get_metadata_routing(self) -> Any:
        """Return the routing: `fit` also asks for whatever its sampler asks for.

        Returns
        -------
        MetadataRequest
            What this classifier asks of a meta-estimator.
        """
        routing = super().get_metadata_routing()
        for name, alias in requests_of(self.sampler).items():
            routing.fit.add_request(param=name, alias=alias)
        return routing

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
