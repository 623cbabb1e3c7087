"""LL104: rows that are already in memory are fetched one by one, then stacked again."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_dataset():
    features = torch.randn(100_000, 30)
    return TensorDataset(features, (features.sum(dim=1) > 0).long())


def main():
    loader = DataLoader(make_dataset(), batch_size=512, shuffle=True)
    model = nn.Sequential(nn.Linear(30, 64), nn.ReLU(), nn.Linear(64, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(3):
        for x, y in loader:
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
