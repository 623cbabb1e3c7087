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

CLAIMS = [
    Claim("LL301", "400 MB `np.load`, after an epoch", ARRAY, memory=True),
    Claim("LL301", "400 MB `torch.load`, after an epoch", TENSOR, memory=True),
    Claim("LL301", "600 decoded 256x256 images", PHOTOS, memory=True),
]
