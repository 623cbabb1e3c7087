"""The dtype and shape that inference derives from the models, against the real result."""

import numpy as np
import pytest
import torch

from support.values import revealed

EXPRESSIONS = """
np.zeros((2, 3), np.int32).T
np.full((2, 3), 1.5).astype("uint8").reshape(3, 2)
np.zeros_like(np.ones(4), bool)
np.array([[1, 2], [3, 4]]).flatten()
np.arange(5).copy()
np.random.randint(0, 5, (2, 3), np.int16)
np.random.normal(0, 1, size=(2, 3)).mean()
np.random.default_rng(0).integers(0, 5, 3)
torch.randint(0, 5, size=(2, 3))
torch.randint(5, (2, 3)).double().permute(1, 0)
torch.full((2,), 3).to(torch.float16).numpy()
torch.rand(2, 3, dtype=torch.double).clone()
torch.from_numpy(np.ones((2, 3))).long()
torch.tensor([1.0, 2.0]).sum()
"""


def inferred(expression):
    (layout,) = revealed(
        f"reveal({expression})", lambda analyses, value: analyses.values.arrays.layout_of(value)
    )
    return layout


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_layout(expression):
    layout, real = inferred(expression), eval(expression, {"np": np, "torch": torch})
    assert (layout.dtype, layout.rank) == (str(real.dtype).removeprefix("torch."), real.ndim)
    assert all(ours in (None, its) for ours, its in zip(layout.shape, real.shape, strict=False))


def test_the_tensor_constructor_gives_floats_unless_it_is_given_a_tensor():
    assert torch.Tensor(torch.arange(3)).dtype == torch.int64
    assert inferred("torch.Tensor(torch.arange(3))").dtype != "float32"
    assert inferred("torch.Tensor([1, 2])").dtype == "float32"
