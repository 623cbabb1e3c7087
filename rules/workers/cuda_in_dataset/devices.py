"""Calls that put a tensor on a GPU."""

from __future__ import annotations

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, syntax

_GPU = re.compile(r"cuda\b")
_CUDA_TENSOR = re.compile(r"torch\.cuda\.\w+Tensor")
_SETTINGS = re.compile(r"self|args?|opts?|cfg|conf(?:ig)?|params|hparams|flags", re.IGNORECASE)


class Move(NamedTuple):
    is_certain: bool
    """False where the device, or whether the call runs, is a setting that cannot be read."""


class Devices:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def move(self, call: cst.Call, frame: Frame | None) -> Move | None:
        """Whether, in this frame, the call makes a tensor on a GPU or moves one there."""
        values = self._ctx.values
        name = syntax.last_name(call)
        device = syntax.argument(call, "device", 0 if name == "to" else None)
        device = device or syntax.argument(call, "map_location")
        if name == "cuda" and syntax.receiver(call):
            is_gpu: bool | None = True
        elif name.endswith("Tensor") and _CUDA_TENSOR.fullmatch(values.library_name(call)):
            is_gpu = True
        elif device and (name == "to" or values.library_name(call).startswith("torch.")):
            is_gpu = self._is_gpu(device, frame)
        else:
            return None
        if is_gpu is False or not values.can_run(call, frame):
            return None
        tests = [test for test, _ in syntax.conditions(call)]
        is_optional = any(self._is_switch(test, frame) for test in tests)
        return Move(bool(is_gpu) and not is_optional)

    def _is_gpu(self, device: cst.CSTNode, frame: Frame | None) -> bool | None:
        """True also for `"cuda" if torch.cuda.is_available() else "cpu"`."""
        answers: set[bool | None] = set()
        for value in self._ctx.values.of(device, frame):
            if value.name == "torch.device" and value.call and value.call.args:
                answers.add(self._is_gpu(value.call.args[0].value, value.frame))
            elif value.kind is Kind.STRING and value.literal is not None:
                answers.add(bool(_GPU.match(str(value.literal))))
            elif value.kind is Kind.STRING and value.node:
                answers.add("cuda" in syntax.text(value.node))
            elif value.kind is Kind.INT:
                answers.add(value.literal is not None and value.literal != -1)
            else:
                answers.add(None if value.kind is Kind.UNKNOWN else False)
        if True in answers:
            return True
        return None if answers == {None} and self._is_setting(device, frame) else False

    def _is_setting(self, device: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether it is a configured device, rather than that of another tensor or a dtype."""
        aliases = [node for node, _ in self._ctx.dataflow.origins(device, frame)]
        follows = any(
            type(node) is cst.Attribute
            and node.attr.value == "device"
            and not _SETTINGS.fullmatch(syntax.last_name(node.value))
            for node in aliases
        )
        return not follows and any("device" in syntax.last_name(n).lower() for n in aliases)

    def _is_switch(self, test: cst.CSTNode, frame: Frame | None) -> bool:
        if self._ctx.values.decide(test, frame) is not None:
            return False
        return syntax.last_name(test) != "is_available"
