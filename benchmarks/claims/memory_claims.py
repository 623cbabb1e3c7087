from claim import Claim

ROWS = """
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

{save}

class Rows(Dataset):
    def __init__(self, path):
        self.rows = {load}(path)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]

def measured():
    dataset = Rows("{name}")
    for _ in DataLoader(dataset, 16, shuffle=True):
        pass
    return dataset
"""
ARRAY = ROWS.format(
    save='np.save("rows.npy", np.ones((100_000, 1000), "f4"))', load="np.load", name="rows.npy"
)
TENSOR = ROWS.format(
    save='torch.save(torch.ones(100_000, 1000), "rows.pt")', load="torch.load", name="rows.pt"
)
PHOTOS = """
import glob

import numpy as np
from PIL import Image
from torch.utils.data import Dataset

for number in range(600):
    Image.radial_gradient("L").convert("RGB").save(f"{number}.jpg")

class Photos(Dataset):
    def __init__(self, pattern):
        self.images = [np.array(Image.open(path)) for path in glob.glob(pattern)]

    def __getitem__(self, index):
        return self.images[index]

def measured():
    return Photos("*.jpg")
"""
RELOADS = """
import numpy as np
from torch.utils.data import DataLoader, Dataset

np.{save}np.ones((2000, 300), "f4"))

class Rows(Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return {load}[index]

def measured():
    for _ in DataLoader(Rows(), 32):
        pass
"""
GROWS = """
import torch

loader = [torch.ones(64, 128)] * {batches}

def measured():
    outputs = torch.empty(0)
    for batch in loader:
        outputs = torch.cat([outputs, batch * 2])
"""

CLAIMS = [
    Claim(
        "LL202",
        "2.4 MB `.npy`, once cached",
        RELOADS.format(save='save("rows", ', load='np.load("rows.npy")'),
    ),
    Claim(
        "LL202",
        "2.4 MB `.npz` member, once cached",
        RELOADS.format(save='savez("rows", x=', load='np.load("rows.npz")["x"]'),
    ),
    Claim("LL302", "50 batches of 32 KiB", GROWS.format(batches=50)),
    Claim("LL302", "500 batches of 32 KiB", GROWS.format(batches=500)),
    Claim("LL301", "400 MB `np.load`, after an epoch", ARRAY, memory=True),
    Claim("LL301", "400 MB `torch.load`, after an epoch", TENSOR, memory=True),
    Claim("LL301", "600 decoded 256x256 images", PHOTOS, memory=True),
]
