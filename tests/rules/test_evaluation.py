"""LL501 and LL502 on real torch, with the example and the remedy of each rule's page."""

import re
from types import SimpleNamespace

import torch

from loaderlint.engine.loading import explanation, load_rules
from support import run


def example_and_remedy(code):
    return map(run, re.findall(r"```python\n(.*?)```", explanation(load_rules()[code]), re.DOTALL))


def test_drop_last_leaves_samples_unscored():
    example, remedy = example_and_remedy("LL501")
    perfect = SimpleNamespace(hits=len)
    assert example.accuracy(perfect, torch.zeros(320)) == 0.8
    assert remedy.accuracy(perfect, torch.zeros(320)) == 1


class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return 10

    def __getitem__(self, i):
        return self.transform(i)


def test_the_last_transform_wins_for_both_splits():
    def first_samples(page):
        return [
            part[0] for part in page.split(Photos(), lambda _: "augmented", lambda _: "resized")
        ]

    example, remedy = example_and_remedy("LL502")
    assert first_samples(example) == ["resized", "resized"]
    assert first_samples(remedy) == ["augmented", "resized"]
