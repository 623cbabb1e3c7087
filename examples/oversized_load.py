"""LL301: a whole file is read into memory, although each sample needs one row of it.

The first run writes a file of 293 MiB to the temporary folder.
"""

import os
import tempfile

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Recordings(Dataset):
    def __init__(self, folder):
        self.signals = np.load(os.path.join(folder, "signals.npy"))

    def __len__(self):
        return len(self.signals)

    def __getitem__(self, index):
        signal = torch.tensor(self.signals[index])
        return signal + 0.01 * torch.randn(len(signal))


def generate_data():
    folder = os.path.join(tempfile.gettempdir(), "loaderlint-example")
    path = os.path.join(folder, "signals.npy")
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        with open(f"{path}.part", "wb") as file:
            np.save(file, np.random.default_rng(0).random((75_000, 1024), dtype=np.float32))
        os.replace(f"{path}.part", path)
    return folder


def main():
    loader = DataLoader(Recordings(generate_data()), batch_size=128, shuffle=True)
    model = nn.Sequential(nn.Linear(1024, 32), nn.ReLU(), nn.Linear(32, 1024))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for signals in loader:
        loss = nn.functional.mse_loss(model(signals), signals)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
