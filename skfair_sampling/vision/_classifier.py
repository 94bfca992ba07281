"""The ResNet50 estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import FloatArray, IntArray, chunks
from skfair_sampling._core.chains import check_groups_arrived
from skfair_sampling._core.containers import check_target, read_weights
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._thresholds import check_thresholds, find_thresholds
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._digests import changed_parameters
from skfair_sampling.vision._features import Backbone, memory_folder
from skfair_sampling.vision._fitting import fit_network
from skfair_sampling.vision._images import Images, Reader, read_images
from skfair_sampling.vision._last_layer import apply_last_layer, probabilities
from skfair_sampling.vision._rows import (
    FitData,
    as_targets,
    check_image_sampler,
    needs_features,
    read_fit_data,
    requests_of,
)
from skfair_sampling.vision._saving import read_model, write_model
from skfair_sampling.vision._weights import check_weights

_IMAGES_AT_ONCE = 16_384  # whose features, at 8 kB each, are held while predicting
_FOR_FINE_TUNING = (
    *("recipe", "epochs", "learning_rate", "patience", "lr_patience"),
    *("train_batch_norm", "validation_fraction"),
)


class ResNet50Classifier(Stored, ClassifierMixin, BaseEstimator):
    """Classify images with a Keras ResNet50, and tune a threshold for each label.

    By default the whole network is fine-tuned, which wants a GPU, and is kept only if it beats
    the frozen network. On a laptop, set ``fine_tune=False`` and a smaller `image_size`. For a
    class vector the outputs are a softmax, and the likeliest class is predicted.

    Parameters
    ----------
    image_size : int or tuple of two ints, default=512
        Every image is resized to a square of this many pixels a side, or to (height, width).
        A side has at most 8,192.
    fine_tune : bool, default=True
        Whether to train the whole network. False computes each image's features once, and
        fits only a last layer, in closed form. It then trains on every image, and validates
        on scores that leave the image out. It has no epochs and makes no split, so it does
        not use `recipe`, `epochs`, `learning_rate`, `patience`, `lr_patience`,
        `train_batch_norm` or `validation_fraction`.
    recipe : {"auto", "paper"}, default="auto"
        How to fine-tune. ``"auto"`` runs every epoch, on random crops of 75 to 100% of each side,
        at a rate that warms up and then falls along a cosine. It then fits the frozen model's kind
        of last layer. The frozen model is kept instead, unless the fine-tuned one has a clearly
        higher mean average precision on the validation rows. ``"paper"`` is the schedule of the
        Fairer Coverage paper: it stops early, and keeps the best epoch's weights.
    epochs : int or "auto", default="auto"
        The passes over the training rows. ``"auto"`` is 12, or at most 200 for the paper's recipe.
    sampler : sampler, default=None
        Chooses the training rows; the validation rows keep the data's own mix of labels. A
        sampler that looks at X, such as ``HerdingSampler``, gets the images' features under
        the starting `weights`. If it has no seed, it gets one from `random_state`.
    weights : "imagenet", path or None, default="imagenet"
        The starting point: ``timm/resnet50.a1_in1k`` from the Hugging Face hub at a
        pinned revision (100 MB, downloaded once), a safetensors file in that layout, or random
        weights. The file may be a saved model, or a deeper or wider ResNet50.
    channel : {"red", "green", "blue", "first"}, int or tuple of three ints, default=None
        The one colour or band to use, shown to the network as grey, or the three bands to
        show as red, green and blue. Bands are numbered from 0. None takes grey and colour
        images, and refuses other bands or pages. ``"first"`` leaves those out.
    channel_axis : {0, -1}, default=None
        Whether the bands come first or last, in an array or in a TIFF that does not say.
        None takes them as last in an array, and refuses a shape that leaves it in doubt.
    bit_depth : int, default=None
        The bits in use in images stored with more than 8, such as 12 for many cameras.
        None takes the depth that a file states, or else 16 for 16-bit types, 8 for other
        integers, and 0 to 1 for floats. It refuses values outside that range, and 16-bit images
        if 32 of them have no value above 16,383. For floats of 0 to 255, set it to 8.
    value_range : tuple of two numbers, default=None
        The values that stand for black and white, in place of `bit_depth`, such as
        ``(0, 10000)`` for reflectance or ``(-1000, 400)`` for CT. Values beyond them are clipped.
    flips : bool, default=False
        Whether to flip training images at random, left to right and top to bottom.
    batch_size : int, default=16
        The number of images that go through the network at once.
    learning_rate : float or "auto", default="auto"
        Adam's highest rate. ``"auto"`` is 3e-4, or 1e-5 for the paper's recipe.
    patience : int, default=20
        The paper's recipe stops after this many epochs with no lower validation loss.
    lr_patience : int, default=10
        The paper's recipe divides the learning rate by ten after this many such epochs.
        ``recipe="auto"`` uses neither this nor `patience`, and warns if they are set.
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
        parameters resumes from it, even if the files have moved. `memory`, `thresholds` and
        `verbose` may change. Under the paper's recipe, `epochs` and `patience` may be raised;
        under the other, `epochs` shapes the rate, so a change starts a new fit. A frozen fit
        keeps its features there, if there is no `memory`.
    memory : path or joblib.Memory, default=None
        A folder that keeps each image's features under the starting `weights`, so that the
        fits and predictions of a search compute them once. It grows by 8 kB an image, or 32 kB
        with `flips`, and processes can share it. :meth:`save` leaves it out.
    verbose : bool or "auto", default="auto"
        Whether to show progress and the time left. ``"auto"`` does on a terminal, for long work.
    random_state : int, RandomState instance or None, default=None
        Decides the split, the order of the rows, the crops and the flips. No global random state
        is read or changed, even with None.

    Attributes
    ----------
    fine_tuned_ : bool
        Whether the network that was kept is fine-tuned, and not frozen.
    thresholds_ : ndarray of shape (n_labels,) or None
        Each label's threshold. None for classes.
    history_ : dict of list
        For each epoch, the ``loss``, the ``val_loss`` and the first ``learning_rate``, even if
        the frozen model was then kept. With ``fine_tune=False`` each has one entry: the held-out
        losses, and a rate of 0.
    classes_ : ndarray
        The classes, or the positions of the labels.
    label_names_ : list or None
        The names of the labels, in the order of the predictions, if y gave any.
    weights_ : dict of ndarray
        The network's weights, named as in timm.
    sampler_ : sampler or None
        The fitted clone of `sampler`. It is None in a model from :meth:`load`, and in a resumed
        fit whose checkpoint has other rows than the sampler now picks.
    train_indices_ : ndarray
        The rows of X that were trained on, after the split and the sampler. In a pipeline,
        positions count the rows before any sampler.
    validation_indices_ : ndarray
        The rows of X that were validated on. A frozen model leaves each out in turn, so they
        include those it trained on. Empty if ``X_val`` was given.

    Notes
    -----
    TIFF, DICOM, PNG, JPEG 2000 and PPM are read at their full depth, and Pillow reads other
    formats. Every image is scaled in the same way, never by its own brightest pixel or its own
    DICOM window. DICOM's rescaling and MONOCHROME1 are followed, and a GeoTIFF's pixels with no
    data are black. Unless `channel` holds numbers, a transparent image is laid over white or, where
    that would hide it, over black or grey.

    Fine-tuning keeps its decoded images. Those to train on may take a quarter of the free memory,
    up to 2 GB, and so may those to validate on. The rest go to a temporary file, in ``TMPDIR``.
    A frozen fit takes about 32 kB an image.

    On a TPU, or an NVIDIA GPU from the A100 on, the network works in mixed bfloat16 precision,
    unless Keras's global policy is set. ``keras.config.set_dtype_policy`` sets that, and building
    a Keras model of your own first sets it to float32.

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

    _added_attributes: ClassVar = {
        "label_names_": None,
        "_unchecked": ["bands", "depth"],  # the checks on images that `predict` skips
        "_predates_3_0": True,  # and so drops transparency, and predicts in full precision
        "_seen_images": np.empty(0, dtype=np.uint64),  # a hash of each image of X
        "_seen_probabilities": np.empty((0, 0), dtype=np.float32),  # held out, or else NaN
    }
    __metadata_request__fit: ClassVar = {"groups": True}
    # These tell the wrappers and samplers of this package what `fit` sees to by itself.
    _sees_rows_before_sampling = True
    _takes_unknown_labels = True

    def __init__(
        self,
        *,
        image_size: int | tuple[int, int] = 512,
        fine_tune: bool = True,
        recipe: str = "auto",
        epochs: int | str = "auto",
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
        verbose: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.image_size = image_size
        self.fine_tune = fine_tune
        self.recipe = recipe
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
        X : sequence of images, or array of shape (n_images, height, width[, channels])
            The images, of any sizes: paths, encoded bytes, Hugging Face's dicts of ``bytes`` and
            ``path``, Pillow images or arrays.
        y : array-like or sparse matrix of shape (n_images, n_labels) or (n_images,)
            A 0/1 matrix of labels, a column of label lists, or a vector of classes. NaN in
            a matrix means unknown, and each label uses its known rows.
        sample_weight : array-like of shape (n_images,), default=None
            The weight of each row in training. It does not count in the choice of thresholds.
        groups : array-like of shape (n_images,), default=None
            Marks related rows, such as one patient's images. They are held out together, and go
            on to a sampler that has ``max_per_group``. Copies of an image are held out together
            too, given at least ten distinct images.
        X_val, y_val : array-like, default=None
            Validation rows, in place of those held out of X. Named labels are matched to
            those of y by name. Given ten distinct images, one that is in both is not trained on.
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
        self._check_parameters()
        if X_val is None:
            check_groups_arrived(self, groups)
        data = read_fit_data(
            self._reader(),
            self.sampler,
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
            sampler_params=sampler_params,
        )
        self._warn_of_unused(data)
        result = fit_network(self, data)

        names, is_matrix = data.labels.names, data.labels.is_matrix
        self.thresholds_: Any = None
        if is_matrix:
            _, validation = data.validation_rows(result.held_out)
            self.thresholds_ = find_thresholds(
                validation.truth,
                probabilities(result.validation_logits, multi_label=True),
                names,
                thresholds=self.thresholds,
                weights=validation.weights,
                known=validation.known,
                groups=data.related[result.held_out] if len(result.held_out) else None,
                learnt=np.asarray(data.targets.truth[result.train].any(axis=0)),
                probabilities=True,
            )
        self.classes_ = np.array(range(len(names)) if is_matrix else names)
        self.label_names_ = names if data.labels.is_named else None
        self.weights_, self.history_ = result.backbone.weights | result.layer, result.history
        self.fine_tuned_, self.sampler_ = result.is_fine_tuned, result.sampler
        self.train_indices_, self.validation_indices_ = result.train, result.held_out
        self._unchecked = ["depth"] if result.depth_is_settled else []
        self._predates_3_0 = result.predates_3_0
        held_out_scores = np.full(data.targets.truth.shape, np.nan, dtype=np.float32)
        held_out_scores[result.scored] = probabilities(result.scored_logits, is_matrix)
        seen = np.setdiff1d(data.images.rows, data.in_x_val)
        self._seen_images = _short_hashes(data.images.take(seen))
        self._seen_probabilities = held_out_scores[seen]
        self._backbone = result.backbone
        return self

    def _check_parameters(self) -> None:
        """Refuse a parameter that is wrong. `Reader` checks those that it takes."""
        check_choice("recipe", self.recipe, ("auto", "paper"))
        for name in ("batch_size", "patience", "lr_patience"):
            check_number(name, getattr(self, name), 1, integer=True)
        for name in ("fine_tune", "flips", "train_batch_norm"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        check_number("validation_fraction", self.validation_fraction, 0, 1, exclusive=True)
        if self.epochs != "auto":
            check_number('epochs, unless "auto",', self.epochs, 1, integer=True)
        if self.learning_rate != "auto":
            check_number('learning_rate, unless "auto",', self.learning_rate, 0)
        check_thresholds(self.thresholds)
        check_weights(self.weights)
        check_image_sampler(self.sampler)
        memory_folder(self.memory)
        memory_folder(self.checkpoint, "checkpoint")

    def _warn_of_unused(self, data: FitData) -> None:
        """Name each parameter that is set and has no effect. A grid may hold it: no error."""
        reasons = {}
        if data.validation is not None:
            reasons["validation_fraction"] = "X_val is given. Leave it out"
        if not self.fine_tune:
            reason = "fine_tune=False has no epochs and no split. Leave it out"
            reasons = dict.fromkeys(_FOR_FINE_TUNING, reason)
        elif self.recipe == "auto":
            reason = 'recipe="auto" runs every epoch. Leave it out, or set recipe="paper"'
            reasons |= dict.fromkeys(("patience", "lr_patience"), reason)
        elif self.weights is None and not needs_features(self.sampler, data.sampler_params):
            reasons["memory"] = "training from random weights has no fixed features. Leave it out"
        if not data.labels.is_matrix:
            reasons["thresholds"] = "y is a vector of classes. Leave it out"
        for name in changed_parameters(self):
            if name in reasons:
                warn(f"{name} has no effect, since {reasons[name]}.", UserWarning)

    def _reader(self, *, as_fitted: bool = False) -> Reader:
        """Return how to read images: for a new fit, or as the fitted model was trained to."""
        return Reader(
            self.image_size,
            channel=self.channel,
            bit_depth=self.bit_depth,
            value_range=self.value_range,
            channel_axis=self.channel_axis,
            drops_the_rest=as_fitted and "bands" in self._unchecked,
            predates_3_0=as_fitted and self._predates_3_0,
        )

    def predict_proba(self, X: Any) -> FloatArray:
        """Estimate the probability of each label or class.

        Parameters
        ----------
        X : sequence of images, or array of shape (n_images, height, width[, channels])
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_labels)
            For a class vector, each row sums to 1.
        """
        check_is_fitted(self, "weights_")
        return self._probabilities(read_images(X, self._reader(as_fitted=True)))

    def _probabilities(self, images: Images) -> FloatArray:
        check_number("batch_size", self.batch_size, 1, integer=True)
        if "depth" not in self._unchecked:
            images.check_bit_depth()
        folder = None if self.fine_tuned_ else memory_folder(self.memory)
        if folder is not None and not folder.exists():  # a pickle has moved to another machine
            folder = None
        if not hasattr(self, "_backbone"):
            self._backbone = Backbone(self.weights_)
        logits = np.empty((len(images), len(self.classes_)))
        for part in chunks(len(images), _IMAGES_AT_ONCE):
            features = self._backbone.features(
                images.take(part),
                self.batch_size,
                folder,
                self.verbose,
                may_mix=not self._predates_3_0,
            )
            logits[part] = apply_last_layer(self.weights_, features)
        return probabilities(logits, multi_label=self.thresholds_ is not None)

    def _held_out_scores(self, X: Any) -> tuple[IntArray, FloatArray]:
        """Return the rows of X that thresholds can be tuned on, and their probabilities.

        The wrappers call this for a fitted model. An image that `fit` was given has its held-out
        probabilities, or is left out if it has none, as where it was fine-tuned on.
        """
        check_is_fitted(self, "weights_")
        images = read_images(X, self._reader(as_fitted=True))
        seen = {key: row for row, key in enumerate(self._seen_images.tolist())}
        rows = np.array([seen.get(key, -1) for key in _short_hashes(images).tolist()])
        scores, is_new = np.empty((len(images), len(self.classes_))), rows < 0
        if is_new.any():
            scores[is_new] = self._probabilities(images.take(np.flatnonzero(is_new)))
        if not is_new.all():
            scores[~is_new] = self._seen_probabilities[rows[~is_new]]
        usable = np.flatnonzero(~np.isnan(scores[:, 0]))
        if not len(usable):
            raise InputError(
                "The fitted ResNet50Classifier was trained on these rows. It scores them better "
                "than it will new ones, so what is tuned on them would not hold. Pass other rows, "
                "or an unfitted estimator with cv set to a number of folds."
            )
        return usable, scores[usable]

    def predict(self, X: Any) -> Any:
        """Predict the labels that reach their thresholds, or the likeliest class.

        Parameters
        ----------
        X : sequence of images, or array of shape (n_images, height, width[, channels])
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_labels) or (n_images,)
            A 0/1 matrix of labels, or classes.
        """
        return self._decide(self.predict_proba(X))

    def _decide(self, scores: FloatArray) -> Any:
        """Turn probabilities into predictions. The wrappers call this on held-out ones."""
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
        return read_model(cls, path)

    def to_keras(self) -> Any:
        """Return the fitted network as a Keras model, to serve, export or explain it.

        It has only Keras's own layers and operations, in float32, so it saves and loads without
        this package. Its layer ``"feature_map"`` is the last convolutional stage, and the layer
        ``"features"`` is that stage's mean.

        Returns
        -------
        keras.Model
            From RGB pixels of 0 to 255, of shape (n_images, height, width, 3) at `image_size`, to
            the numbers of :meth:`predict_proba`. It picks `channel` itself; if that holds numbers,
            it takes all of an image's bands. Decoding, scaling to that range and resizing are
            left to the caller.
        """
        from skfair_sampling.vision._network import export

        check_is_fitted(self, "weights_")
        return export(self.weights_, self._reader(), multi_label=self.thresholds_ is not None)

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
        return {name: v for name, v in super().__getstate__().items() if name != "_backbone"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(self._migrated(state))

    @staticmethod
    def _migrated(state: dict[str, Any]) -> dict[str, Any]:
        """Give the attributes of a model from before 3.0 the recipe that it had."""
        if "recipe" in state:
            return state
        gained: dict[str, Any] = {"recipe": "paper" if state["fine_tune"] else "auto"}
        if state["epochs"] == 200:  # which was the default
            gained["epochs"] = "auto"
        if any(name.endswith("_") for name in state):
            gained["fine_tuned_"] = bool(state["fine_tune"])
        return state | gained

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


def _short_hashes(images: Images) -> NDArray[np.uint64]:
    """Return the first 64 bits of each image's hash."""
    return np.array([int(digest[:16], 16) for digest in images.digests()], dtype=np.uint64)
