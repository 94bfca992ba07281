"""A Keras ResNet50 that follows the Fairer Coverage paper. Needs the extra `keras`."""

from skfair_sampling._core.extras import require

require("keras", "skfair_sampling.vision")

from skfair_sampling.vision._classifier import ResNet50Classifier  # noqa: E402
from skfair_sampling.vision._features import resnet50_features  # noqa: E402

__all__ = ["ResNet50Classifier", "resnet50_features"]
