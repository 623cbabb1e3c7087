"""LL101 and LL104 in one loop. Each hides the other, so they pay most together."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, SubsetRandomSampler


class Curve(Dataset):
    def __init__(self, size):
        self.x = torch.linspace(-3, 3, size)
        self.y = torch.sin(self.x)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.y[index]


def main():
    training_rows = list(range(0, 400_000, 2))
    loader = DataLoader(Curve(400_000), batch_size=5000, sampler=SubsetRandomSampler(training_rows))
    model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(200):
        x, y = next(iter(loader))
        loss = nn.functional.mse_loss(model(x[:, None]), y[:, None])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
