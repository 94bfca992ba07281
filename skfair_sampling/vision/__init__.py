"""A Keras ResNet50 for labelled images. Needs the extra `keras` or `vision`."""

from skfair_sampling._core.messages import require
from skfair_sampling._core.stored import publish
from skfair_sampling.vision._backend import installed_backends

# Those who have a back end must not be told to install TensorFlow beside it.
require("vision" if installed_backends() else "keras", "skfair_sampling.vision")

from skfair_sampling.vision._classifier import ResNet50Classifier  # noqa: E402
from skfair_sampling.vision._features import resnet50_features  # noqa: E402

__all__ = ["ResNet50Classifier", "resnet50_features"]

publish(__name__)
