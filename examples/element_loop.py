"""LL201: each sample is one-hot encoded by a Python loop, one element at a time."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Sequences(Dataset):
    def __init__(self, size):
        self.letters = torch.randint(4, (size, 200))
        self.labels = (self.letters[:, 0] > 1).long()

    def __len__(self):
        return len(self.letters)

    def __getitem__(self, index):
        letters = self.letters[index]
        encoded = torch.zeros(200, 4)
        for position in range(len(letters)):
            encoded[position, letters[position]] = 1.0
        return encoded, self.labels[index]


def main():
    loader = DataLoader(Sequences(2_000), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Flatten(), nn.Linear(800, 64), nn.ReLU(), nn.Linear(64, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(2):
        for x, y in loader:
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
