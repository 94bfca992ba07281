"""Check the classifier's parameters, before any image is read."""

from typing import Any

from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import check_number
from skfair_sampling.classifiers._thresholds import check_thresholds
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._digests import changed_parameters
from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._fitting.sampling import check_image_sampler, needs_features
from skfair_sampling.vision._network.cache import memory_folder, usable_folder
from skfair_sampling.vision._network.weights import check_weights

_FOR_FINE_TUNING = (
    *("epochs", "learning_rate", "patience", "lr_patience"),
    *("train_batch_norm", "validation_fraction"),
)


def check_parameters(model: Any) -> None:
    """Refuse a parameter of a ResNet50Classifier that is wrong. `Reader` checks those it takes."""
    for name in ("epochs", "patience", "lr_patience"):
        check_number(name, getattr(model, name), 1, integer=True)
    for name in ("fine_tune", "flips", "train_batch_norm"):
        if getattr(model, name) not in (True, False):
            raise InputError(f"{name} must be True or False; got {getattr(model, name)!r}.")
    check_number("validation_fraction", model.validation_fraction, 0, 1, exclusive=True)
    if model.learning_rate != "auto":
        check_number('learning_rate, unless "auto",', model.learning_rate, 0)
    check_thresholds(model.thresholds)
    check_weights(model.weights)
    check_image_sampler(model.sampler)
    memory_folder(model.memory)
    if model.checkpoint is not None:
        usable_folder("checkpoint", model.checkpoint)


def warn_of_unused(model: Any, data: FitData) -> None:
    """Name each parameter that is set and has no effect. That is no error: a grid may hold it."""
    reasons = {}
    if not model.fine_tune:
        reasons = dict.fromkeys(_FOR_FINE_TUNING, "fine_tune=False has no epochs and no split")
    elif data.validation is not None:
        reasons["validation_fraction"] = "X_val is given"
    if not data.labels.is_matrix:
        reasons["thresholds"] = "y is a vector of classes"
    from_scratch = model.fine_tune and model.weights is None
    if from_scratch and not needs_features(model.sampler, data.given.sampler_params):
        reasons["memory"] = "training from random weights computes no fixed features"
    for name in changed_parameters(model):
        if name in reasons:
            warn(f"{name} has no effect, since {reasons[name]}. Leave it out.", UserWarning)
