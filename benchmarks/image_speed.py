"""Time one library on a folder of PNG files: python image_speed.py LIBRARY FOLDER SIZE.

`benchmarks.images` runs this once for each library, since a process has one Keras back end and one
release of this package. It prints the images a second in training and in prediction. On a CPU the
clock is processor time, and on a GPU it is the wall clock.
"""

import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

BATCH, N_LABELS, ROUNDS = 16, 18, 3  # the first round compiles, and so is never the best
HAS_GPU = shutil.which("nvidia-smi") is not None


def timing(function, seconds):
    """Return a function that adds the time of each call to the list `seconds`."""
    clock = time.perf_counter if HAS_GPU else time.process_time

    def timed(*arguments):
        started = clock()
        result = function(*arguments)
        seconds.append(clock() - started)
        return result

    return timed


def ours(paths, y, size):
    """Time the epochs of a real fit. Decoding is charged to them, as a twelfth of its time each."""
    from skfair_sampling.vision import ResNet50Classifier, _fine_tuning
    from skfair_sampling.vision._images import Images

    epochs, decoding, predictions = [], [], []
    model = ResNet50Classifier(image_size=size, epochs=ROUNDS, batch_size=BATCH, random_state=0)
    _fine_tuning._run_epoch = timing(_fine_tuning._run_epoch, epochs)
    Images.keep = timing(Images.keep, decoding)
    model.fit(paths[BATCH:], y[BATCH:], X_val=paths[:BATCH], y_val=y[:BATCH])
    for _ in range(ROUNDS):
        timing(model.predict_proba, predictions)(paths[BATCH:])
    return min(epochs) + sum(decoding) / 12, min(predictions)


def timm_loop(paths, y, size, compiles):
    """Time a tuned PyTorch loop: channels last, fused Adam, and on a GPU bfloat16 and loaders."""
    import timm
    import torch

    class Files:
        def __len__(self):
            return len(paths) - BATCH

        def __getitem__(self, row):
            with Image.open(paths[BATCH + row]) as image:
                pixels = np.array(image.resize((size, size), Image.Resampling.BILINEAR))
            return pixels[None], y[BATCH + row].astype(np.float32)

    device, n_workers = ("cuda", 14) if HAS_GPU else ("cpu", 0)
    loader = torch.utils.data.DataLoader(
        Files(), BATCH, num_workers=n_workers, persistent_workers=HAS_GPU, pin_memory=HAS_GPU
    )
    model = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=N_LABELS)
    model = model.to(device, memory_format=torch.channels_last).eval()  # frozen statistics
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.requires_grad_(False)
    adam = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 3e-4, fused=True)
    network = torch.compile(model) if compiles else model

    def one_pass(trains):
        for pixels, targets in loader:
            inputs = (pixels.to(device, non_blocking=True).expand(-1, 3, -1, -1) - 115.0) / 58
            with torch.set_grad_enabled(trains), torch.autocast(device, torch.bfloat16, HAS_GPU):
                logits = network(inputs.contiguous(memory_format=torch.channels_last)).float()
            if trains:
                wanted = targets.to(device, non_blocking=True)
                torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted).backward()
                adam.step()
                adam.zero_grad()
        return logits.cpu()  # which waits for the device

    seconds = {True: [], False: []}
    for trains in [True, False] * ROUNDS:
        timing(one_pass, seconds[trains])(trains)
    return min(seconds[True]), min(seconds[False])


if __name__ == "__main__":
    library, folder, size = sys.argv[1:]
    paths = sorted(Path(folder).glob("*.png"))
    y = np.random.default_rng(0).random((len(paths), N_LABELS)) < 0.2
    if library == "ours":
        best = ours(paths, y, int(size))
    else:
        best = timm_loop(paths, y, int(size), compiles=library == "timm, compiled")
    print(json.dumps([(len(paths) - BATCH) / seconds for seconds in best]))
