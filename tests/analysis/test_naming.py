"""What names say of the data that they stand for."""

import pytest

from loaderlint import naming


@pytest.mark.parametrize(
    ("name", "strictly", "loosely"),
    [
        ("trainLoader", True, True),
        ("train_val_set", True, True),
        ("finetune_data", True, True),
        ("valloader", False, False),
        ("constraint_test_set", False, False),
        ("query_loader", None, False),
        ("values", None, None),
        ("latest_device", None, None),
    ],
)
def test_training_and_evaluation(name, strictly, loosely):
    assert naming.suggests_training(name) is strictly
    assert naming.suggests_training(name, loosely=True) is loosely
