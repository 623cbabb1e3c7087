"""LL101: a new iterator at every step shuffles the whole dataset to take one batch."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class NoisySine(Dataset):
    def __init__(self, size):
        self.inputs = torch.rand(size, 1) * 6

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        x = self.inputs[index]
        return x, torch.sin(x) + 0.1 * torch.randn(1)


def main():
    loader = DataLoader(NoisySine(500_000), batch_size=64, shuffle=True)
    model = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(300):
        x, y = next(iter(loader))
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
