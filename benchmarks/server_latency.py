"""Times the language server: `python benchmarks/server_latency.py [FILE ...]`.

Plays an editor over real standard input and output, and times each edit until its diagnostics
arrive. Without a file it uses a 500-line training script made from the program below.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.editor import editing

HEAD = """\
import random

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
"""

# Five of these make the script. Most of it is pipeline code, which is what takes time.
EXPERIMENT = '''

class Scans_N(Dataset):
    """Images with their tags."""

    def __init__(self, paths, tags, crop=224, training=True):
        self.paths = paths
        self.tags = tags
        self.crop = crop
        self.training = training
        self.mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = np.asarray(Image.open(self.paths[index]).convert("RGB"))
        if self.training:
            image = self.augment(image)
        pixels = torch.from_numpy(image.copy()).permute(2, 0, 1).float() / 255
        return pixels - self.mean, self.encode(self.tags[index])

    def augment(self, image):
        top = random.randint(0, image.shape[0] - self.crop)
        left = random.randint(0, image.shape[1] - self.crop)
        image = image[top : top + self.crop, left : left + self.crop]
        if random.random() < 0.5:
            image = image[:, ::-1]
        return image

    def encode(self, tags):
        target = torch.zeros(300)
        for position in range(300):
            target[position] = tags[position]
        return target


class Network_N(nn.Module):
    def __init__(self, width=64, classes=300):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, width, 7, stride=2, padding=3),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 3, stride=2, padding=1),
            nn.BatchNorm2d(2 * width),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
        )
        self.head = nn.Linear(2 * width, classes)

    def forward(self, images):
        return self.head(self.features(images).flatten(1))


def loaders_N(args):
    cut = int(0.9 * len(args.paths))
    fit = Scans_N(args.paths[:cut], args.tags[:cut])
    held = Scans_N(args.paths[cut:], args.tags[cut:], training=False)
    return (
        DataLoader(fit, args.batch_size, shuffle=True, num_workers=args.workers),
        DataLoader(held, args.batch_size, shuffle=True, num_workers=args.workers),
    )


def evaluate_N(model, loader, device):
    model.eval()
    right = total = 0
    with torch.no_grad():
        for images, targets in loader:
            guesses = model(images.to(device)) > 0
            right += (guesses == targets.to(device)).sum().item()
            total += targets.numel()
    return right / total


def train_N(args, device):
    fit, held = loaders_N(args)
    model = Network_N().to(device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=args.rate)
    criterion = nn.BCEWithLogitsLoss()
    best = 0.0
    for epoch in range(args.epochs):
        model.train()
        for images, targets in fit:
            extra, extra_targets = next(iter(held))
            images = torch.cat([images, extra]).to(device)
            targets = torch.cat([targets, extra_targets]).to(device)
            loss = criterion(model(images), targets)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        accuracy = evaluate_N(model, held, device)
        print(f"epoch {epoch}: {accuracy:.3f}")
        if accuracy > best:
            best = accuracy
            torch.save(model.state_dict(), args.checkpoint)
    return best
'''


async def measure(path, text, edits):
    """Each edit changes the statement that builds the file's last loader."""
    before, call, after = text.rpartition("DataLoader(")
    async with editing(path.parent, "--no-cache") as editor:
        [server] = psutil.Process().children()
        found = await editor.open(path.as_uri(), text)
        waits = []
        cpu = sum(server.cpu_times()[:2])
        for number in range(1, edits + 1):
            start = time.perf_counter()
            await editor.change(path.as_uri(), f"{before}{call}{' ' * number}{after}")
            waits.append(1000 * (time.perf_counter() - start))
        cpu = 1000 * (sum(server.cpu_times()[:2]) - cpu) / edits
    print(
        f"{path.name}: {len(text.splitlines())} lines, {len(found)} findings;"
        f" an edit takes {statistics.median(waits):.0f} ms (median),"
        f" {statistics.quantiles(waits, n=10)[-1]:.0f} ms (90th percentile),"
        f" and {cpu:.0f} ms of the server's CPU (mean)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--edits", type=int, default=50)
    arguments = parser.parse_args()
    for path in arguments.files:
        asyncio.run(measure(path.resolve(), path.read_text(), arguments.edits))
    if not arguments.files:
        text = HEAD + "".join(EXPERIMENT.replace("_N", f"_{number}") for number in range(5))
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder, "train.py"), text, arguments.edits))


if __name__ == "__main__":
    main()
