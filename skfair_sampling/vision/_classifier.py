"""The ResNet50 estimator."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import FloatArray, chunks
from skfair_sampling._core.containers import check_target, read_weights
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._thresholds import find_thresholds
from skfair_sampling.vision._fitting.data import FitArguments, as_targets, read_fit_data
from skfair_sampling.vision._fitting.fine_tuned import fit_fine_tuned
from skfair_sampling.vision._fitting.frozen import fit_frozen
from skfair_sampling.vision._fitting.parameters import check_parameters, warn_of_unused
from skfair_sampling.vision._fitting.pipelines import before_sampling
from skfair_sampling.vision._fitting.sampling import check_arguments, requests_of
from skfair_sampling.vision._fitting.split import find_relations
from skfair_sampling.vision._last_layer.layer import apply_last_layer
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.cache import memory_folder
from skfair_sampling.vision._reading.images import Reader
from skfair_sampling.vision._reading.stream import Images, all_images, check_bit_depth
from skfair_sampling.vision._saving.model_file import read_model, write_model
from skfair_sampling.vision._targets import probabilities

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
        Whether to train the whole network. False computes each image's features once, and
        fits only a last layer, in closed form. It then trains on every image, and validates
        on scores that leave the image out. It has no epochs and makes no split, so it does
        not use `epochs`, `learning_rate`, `patience`, `lr_patience`, `train_batch_norm` or
        `validation_fraction`.
    epochs : int, default=200
        The most passes over the training rows. The best epoch's weights are kept.
    sampler : sampler, default=None
        Chooses the training rows; the validation rows keep the data's own mix of labels. A
        sampler that looks at X, such as ``HerdingSampler``, gets the images' features under
        the starting `weights`. If it has no seed, it gets one from `random_state`.
    weights : "imagenet", path or None, default="imagenet"
        The starting point: ``timm/resnet50.a1_in1k`` from the Hugging Face hub at a
        pinned revision, a safetensors file in that layout, or random weights.
    channel : {"red", "green", "blue", "first"}, int or tuple of three ints, default=None
        The one colour or band to use, shown to the network as grey, or the three bands to
        show as red, green and blue. Bands are numbered from 0. None takes grey and colour
        images, and refuses other bands or pages. ``"first"`` leaves those out.
    channel_axis : {0, -1}, default=None
        Whether the bands come first or last, in an array or in a TIFF that does not say.
        None takes them as last in an array, and refuses a shape that leaves it in doubt.
    bit_depth : int, default=None
        The bits in use in images stored with more than 8, such as 12 for many cameras.
        None means 16 for 16-bit types, 8 for other integers, and 0 to 1 for floats, and
        refuses 16-bit images that would all be nearly black.
    value_range : tuple of two numbers, default=None
        The values that stand for black and white, in place of `bit_depth`, such as
        ``(0, 10000)`` for reflectance. Values beyond them are clipped.
    flips : bool, default=False
        Whether to flip training images at random, left to right and top to bottom.
    batch_size : int, default=16
        The number of images that go through the network at once.
    learning_rate : float or "auto", default="auto"
        Adam's first rate. ``"auto"`` is the paper's 1e-5.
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
    thresholds : {"auto", "paper", "all"} or array-like, default="auto"
        How each label's threshold is chosen. ``"auto"`` aims at the best F1 on new images.
        The others take the best F1 on the validation rows: among 0.01 to 1.00 as in the
        paper, among every distinct score, or among a list.
    checkpoint : path, default=None
        A folder that gets a checkpoint after every epoch. A fit with the same data and
        parameters resumes from it; `epochs` and `patience` may be raised. A frozen fit
        keeps its features there, if there is no `memory`.
    memory : path or joblib.Memory, default=None
        A folder that keeps each image's features under the starting `weights`, so that the
        fits and predictions of a search compute them once. :meth:`save` leaves it out.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Decides the split, the order of the rows and the flips. No global random state is
        read or changed, even with None.

    Attributes
    ----------
    thresholds_ : ndarray of shape (n_labels,) or None
        Each label's threshold. None for classes.
    history_ : dict of list
        For each epoch, the ``loss``, ``val_loss`` and ``learning_rate``. A frozen fit has
        one entry in each: its held-out losses, and a rate of 0.
    classes_ : ndarray
        The classes, or the positions of the labels.
    label_names_ : list or None
        The names of the labels, in the order of the predictions, if y gave any.
    weights_ : dict of ndarray
        The network's weights, named as in timm.
    sampler_ : sampler or None
        The fitted clone of `sampler`. :meth:`save` keeps its parameters only.
    train_indices_ : ndarray
        The rows of X that were trained on, after the split and the sampler. In a pipeline,
        positions count the rows before any sampler.
    validation_indices_ : ndarray
        The rows of X that were validated on. Empty if ``X_val`` was given.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.vision import ResNet50Classifier
    >>> y = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]] * 10)
    >>> noise = np.random.default_rng(0).random((30, 8, 8, 3))
    >>> images = 0.8 * y[:, None, None, :] + 0.2 * noise
    >>> model = ResNet50Classifier(image_size=32, fine_tune=False, weights=None, random_state=0)
    >>> model.fit(images, y).predict(images[:3])
    array([[1, 0, 0],
           [0, 1, 0],
           [1, 0, 1]])
    """

    # `_unchecked` names the checks on images that `predict` skips. Releases 1.x made neither.
    _added_attributes: ClassVar = {"label_names_": None, "_unchecked": ["bands", "depth"]}
    __metadata_request__fit: ClassVar = {"groups": True}
    # These tell the wrappers and samplers of this package what `fit` sees to by itself.
    _sees_rows_before_sampling = True
    _takes_unknown_labels = True

    def __init__(
        self,
        *,
        image_size: int = 512,
        fine_tune: bool = True,
        epochs: int = 200,
        sampler: Any = None,
        weights: Any = "imagenet",
        channel: Any = None,
        channel_axis: int | None = None,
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
        self.channel_axis = channel_axis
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
        sample_weight_val: Any = None,
        **sampler_params: Any,
    ) -> Self:
        """Choose the training rows, train, and tune the thresholds on held-out scores.

        After a sampler in a pipeline, it trains on the sampler's rows, and validates on the
        rows as they were before. Its arguments then have an entry for each of those.

        Parameters
        ----------
        X : sequence of paths, or array of shape (n_images, height, width[, channels])
            The images, of any sizes. Files are read batch by batch.
        y : array-like or sparse matrix of shape (n_images, n_labels) or (n_images,)
            A 0/1 matrix of labels, a column of label lists, or a vector of classes. NaN in
            a matrix means unknown, and each label uses its known rows.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each row in training. It does not count in the choice of thresholds.
        groups : array-like of shape (n_images,), default=None
            Marks related rows, such as one patient's images. They are held out together, as
            copies of an image always are, and go on to a sampler that has ``max_per_group``.
        X_val, y_val : array-like, default=None
            Validation rows, in place of those held out of X. Named labels are matched to
            those of y by name. An image that is in both is not trained on.
        sample_weight_val : array-like, default=None
            The weight of each row in validation: one for each image of `X_val` or, without
            it, of X.
        **sampler_params : dict
            Arguments for the sampler with one entry per image, such as
            ``sensitive_features``, ``priority`` or ``keep``.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_parameters(self)
        X, y, drawn = before_sampling(X, y)
        images = self._images(X)
        check_arguments(self.sampler, sampler_params, len(images))
        arguments = FitArguments(
            y, sample_weight, groups, X_val, y_val, sample_weight_val, sampler_params, drawn
        )
        data = read_fit_data(X, images, arguments)
        warn_of_unused(self, data)
        relations = find_relations(data)
        outcome = (fit_fine_tuned if self.fine_tune else fit_frozen)(self, data, relations)

        names = data.labels.names
        self.thresholds_: Any = None
        if data.labels.is_matrix:
            self.thresholds_ = find_thresholds(
                outcome.validation.truth,
                probabilities(outcome.logits, multi_label=True),
                names,
                thresholds=self.thresholds,
                weights=outcome.validation.weights,
                known=outcome.validation.known,
                groups=relations.codes[outcome.held_out] if len(outcome.held_out) else None,
                learnt=np.asarray(data.targets.truth[outcome.train].any(axis=0)),
                probabilities=True,
            )
        self.classes_ = np.array(range(len(names)) if data.labels.is_matrix else names)
        self.label_names_ = names if data.labels.is_named else None
        self.weights_, self.history_ = outcome.weights, outcome.history
        self.sampler_ = outcome.sampler
        self.train_indices_, self.validation_indices_ = outcome.train, outcome.held_out
        self._unchecked = ["depth"] if outcome.depth_is_settled else []
        self._networks = {self.image_size: outcome.backbone}
        return self

    def _images(self, X: Any, *, drops_the_rest: bool = False) -> Images:
        options = self.channel, self.bit_depth, self.value_range, self.channel_axis
        return all_images(X, Reader(self.image_size, *options, drops_the_rest), self.batch_size)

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
        images = self._images(X, drops_the_rest="bands" in self._unchecked)
        if "depth" not in self._unchecked:
            check_bit_depth(images)
        memory = None if self.fine_tune else memory_folder(self.memory)
        if memory is not None and not memory.exists():  # a pickle has moved to another machine
            memory = None
        if self.image_size not in self._networks:
            self._networks = {self.image_size: Backbone(self.weights_, self.image_size)}
        logits = np.empty((len(images), len(self.classes_)))
        for part in chunks(len(images), _IMAGES_AT_ONCE):
            some = replace(images, rows=images.rows[part])
            features = self._networks[self.image_size].features(some, memory, verbose=self.verbose)
            logits[part] = apply_last_layer(self.weights_, features)
        return probabilities(logits, multi_label=self.thresholds_ is not None)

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
            As in :meth:`fit`. Named labels are matched to `label_names_` by name, and
            unknown labels are passed over.

        Returns
        -------
        float
            The accuracy.
        """
        check_is_fitted(self, "weights_")
        weights = read_weights(sample_weight, check_target(X, y, sample_weight=sample_weight))
        if self.thresholds_ is None:
            return float(super().score(X, y, weights))
        names, kind = self.label_names_, "names"
        if names is None:
            names, kind = self.classes_.tolist(), "positions"
        labels = in_order_of(names, read_labels(y, unknown=True), ("the model", "y"), kind=kind)
        targets = as_targets(labels, weights)
        is_wrong = ((self.predict(X) != targets.truth) & targets.known).any(axis=1)
        return float(np.average(~is_wrong, weights=weights * targets.known.any(axis=1)))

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
