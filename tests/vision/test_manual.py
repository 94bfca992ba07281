"""The programs of docs/images.md, on a folder of small images and with a small backbone."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn

from skfair_sampling.vision import ResNet50Classifier

PAGE = Path(__file__).parents[2] / "docs" / "images.md"


@pytest.mark.filterwarnings("ignore:The threshold flags every row")
def test_the_programs_run_and_keep_patients_apart(small, colours, paths, tmp_path, monkeypatch):
    patient = {str(path): row // 2 for row, path in enumerate(paths)}
    table = pd.DataFrame(colours[1], columns=["red", "green", "blue"])
    table.assign(file=list(patient), patient=list(patient.values())).to_csv(
        tmp_path / "labels.csv", index=False
    )
    n_images, fit = [], ResNet50Classifier.fit

    def checked_fit(self, X, y, *, groups):
        assert groups.tolist() == [patient[file] for file in X]
        assert set(np.bincount(groups)) <= {0, 2}
        n_images.append(len(X))
        return fit(self, X, y, groups=groups)

    monkeypatch.setattr(ResNet50Classifier, "fit", checked_fit)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: small().weights)
    monkeypatch.chdir(tmp_path)
    with sklearn.config_context():
        exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), flags=re.DOTALL)), {})
    assert len(n_images) == 1 + 3 * 3 * 3 + 1
    assert sum(n_images[1:-1]) == 3 * 3 * 2 * 80
