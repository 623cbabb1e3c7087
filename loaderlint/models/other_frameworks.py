"""Frameworks of which only a few names matter."""

from loaderlint.models.schema import Content, Kind, Library, Model, Reads
from loaderlint.models.torch import PIPELINE

DGL = Library("dgl", PIPELINE)
TORCHIO = Library(
    "torchio", {"**SubjectsLoader": Model(Kind.LOADER, parameters="dataset"), **PIPELINE}
)

_IMAGES = {
    "utils.load_img preprocessing.image.load_img": Model(
        formats="image", reads=Reads(Content.IMAGE)
    )
}
KERAS = Library("keras", _IMAGES, has_torch_datasets=False)
TENSORFLOW = Library("tensorflow", {"keras": _IMAGES}, has_torch_datasets=False)
PADDLE, MXNET, MINDSPORE, ONEFLOW, JITTOR, MEGENGINE, CHAINER, LIGHTGBM, RAY = (
    Library(name, has_torch_datasets=False)
    for name in "paddle mxnet mindspore oneflow jittor megengine chainer lightgbm ray".split()  # noqa: SIM905
)
