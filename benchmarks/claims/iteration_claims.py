from claim import Claim

RESTARTS = """
import torch
from torch.utils.data import DataLoader, TensorDataset

loader = DataLoader(TensorDataset(torch.randn({rows}, 8)), 64, shuffle=True, num_workers={workers})

def measured():
    for _ in range({steps}):
        (x,) = next(iter(loader))
"""

CLAIMS = [
    Claim("LL101", "1,000,000 shuffled rows", RESTARTS.format(rows=10**6, workers=0, steps=100)),
    Claim("LL101", "10,000 shuffled rows", RESTARTS.format(rows=10**4, workers=0, steps=100)),
    Claim("LL101", "two workers", RESTARTS.format(rows=10**5, workers=2, steps=30)),
]
