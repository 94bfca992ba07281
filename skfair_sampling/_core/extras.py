"""Checks that an optional part of the package is installed."""

from importlib.util import find_spec

_VISION = ("huggingface_hub", "keras", "PIL", "safetensors", "tifffile", "tqdm")
_MODULES = {
    "plot": ("jinja2", "matplotlib", "pandas", "tqdm"),
    "cli": ("pyarrow", "python_calamine", "rich", "xlsxwriter"),
    "dask": ("dask", "distributed", "pandas", "pyarrow"),
    "vision": _VISION,
    "keras": _VISION,  # and TensorFlow, for which another back end may stand in
}


class MissingExtraError(ImportError):
    """A feature needs an extra that is not installed."""


def require(extra: str, feature: str, *modules: str) -> None:
    """Raise an error with the install command unless `extra` is there.

    Where the feature needs only some of the extra's modules, name them.
    """
    missing = [name for name in modules or _MODULES[extra] if find_spec(name) is None]
    if missing:
        raise MissingExtraError(
            f"{feature} needs {', '.join(missing)}. Install the {extra!r} extra: in "
            f'your clone of skfair_sampling, run pip install ".[{extra}]"'
        )
