"""Run both samplers on up to 100M Parquet rows: python -m benchmarks.cluster DATA."""

import tempfile
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from benchmarks import datasets, harness
from benchmarks.solver import isolated
from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.cli._resampling import LOCAL

LABELS = [f"label{i}" for i in range(18)]


def write_files(folder, scratch, n_files, rows_per_file):
    """Draw label sets from HPA, and groups and classes from Adult."""
    labels, adult = datasets.hpa_instance(folder), datasets.tabular(folder, "adult")
    people = adult.X[adult.sensitive].assign(income=adult.y).astype(np.int8)
    for i in range(n_files):
        rng = np.random.default_rng(i)
        frame = pd.DataFrame(rng.choice(labels, rows_per_file).astype(bool), columns=LABELS)
        frame[list(people)] = rng.choice(people.to_numpy(), rows_per_file)
        frame["feature"] = rng.integers(1000, size=rows_per_file).astype(np.float32)
        frame.to_parquet(Path(scratch, f"{i:03}.parquet"))


def resample(address, paths, name):
    """Be the client. Returns the rows written, and the seconds to do so and to copy."""
    with Client(address), tempfile.TemporaryDirectory() as out:
        frame = dd.read_parquet(paths)
        if name == "DEMV":
            sampler, y = DEMVSampler(["sex", "race"], random_state=0), frame["income"]
        else:
            sampler, y = FairerCoverageSampler(0.2, random_state=0), frame[LABELS]
        _, seconds = harness.timed(
            lambda: sampler.fit_resample(frame, y)[0].to_parquet(f"{out}/new")
        )
        _, copying = harness.timed(frame.to_parquet, f"{out}/copy")
        return len(dd.read_parquet(f"{out}/new")), seconds, copying


def main():
    arguments = harness.parser(__doc__).parse_args()
    harness.start(arguments)
    counts, size = ((2,), 10**4) if arguments.quick else ((10, 30, 100), 10**6)
    dask.config.set({"distributed.worker.profile.enabled": False})
    cluster = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB"}
    rows = []
    with tempfile.TemporaryDirectory() as scratch, Client(**cluster, **LOCAL) as client:
        write_files(arguments.data, scratch, counts[-1], size)
        paths = sorted(map(str, Path(scratch).iterdir()))
        for name in ("coverage", "DEMV"):
            for n in counts:
                (written, seconds, copying), peak = isolated(
                    resample, client.scheduler.address, paths[:n], name
                )
                rows.append(
                    {
                        **{"sampler": name, "rows": n * size, "rows written": written},
                        "seconds": f"{seconds:.1f}",
                        "seconds per 1M": f"{seconds * 1e6 / (n * size):.2f}",
                        "times a plain copy": f"{seconds / copying:.2f}",
                        "client peak MB": peak,
                    }
                )
    harness.show("Read, resample and write, on two workers of 2 GB", rows)


if __name__ == "__main__":
    main()
