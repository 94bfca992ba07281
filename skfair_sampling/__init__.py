"""Make training data fairer before a model sees it."""

from importlib import import_module

# typing.TYPE_CHECKING, without the cost of importing typing for `--help`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from skfair_sampling.classifiers import (
        DEMVClassifierCV,
        FairThresholdClassifier,
        PerLabelThresholdClassifier,
        ResampledClassifier,
        tune_thresholds,
    )
    from skfair_sampling.coverage import (
        CoverageResult,
        FairerCoverageSampler,
        fairer_cover,
        herding,
        typicality,
    )
    from skfair_sampling.demv import DEMVSampler
    from skfair_sampling.subsets import HerdingSampler

__version__ = "3.0.0"

__all__ = [
    "CoverageResult",
    "DEMVClassifierCV",
    "DEMVSampler",
    "FairThresholdClassifier",
    "FairerCoverageSampler",
    "HerdingSampler",
    "PerLabelThresholdClassifier",
    "ResampledClassifier",
    "fairer_cover",
    "herding",
    "tune_thresholds",
    "typicality",
]

# Names load on first use, so the command line starts without scikit-learn.
_HOMES = {
    "CoverageResult": "coverage",
    "DEMVClassifierCV": "classifiers",
    "DEMVSampler": "demv",
    "FairThresholdClassifier": "classifiers",
    "FairerCoverageSampler": "coverage",
    "HerdingSampler": "subsets",
    "PerLabelThresholdClassifier": "classifiers",
    "ResampledClassifier": "classifiers",
    "fairer_cover": "coverage",
    "herding": "coverage",
    "tune_thresholds": "classifiers",
    "typicality": "coverage",
}
_MODULES = ("evaluation", "exceptions", "metrics", "model_selection", "vision")


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _restore(public_name: str, *arguments: object) -> object:
    """Make an empty object of the class "package:Name". Pickles name this function: keep it."""
    package, name = public_name.split(":")
    cls = getattr(import_module(package), name)
    return cls.__new__(cls, *arguments)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
