"""Linear layers on a CPU through oneDNN, where torch's own float32 kernel is much slower, as it is on AMD's."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_LEAST_ROWS = 8  # below this, rearranging the weights costs more than the kernel saves
_CLEAR_GAIN = 1.2


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    output: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return output


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.numel() < _LEAST_ROWS * self.in_features or torch.is_grad_enabled():
            return super().forward(input)
        return linear(input, self.weight, self.bias)


def use_if_faster(network: Any) -> None:
    if network.device.type == "cpu" and network.dtype == torch.float32 and is_faster():
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear


@cache
def is_faster() -> bool:
    inputs, weight = torch.ones(256, 768), torch.ones(1024, 768)

    def seconds(kernel: Callable[[Tensor, Tensor], Tensor]) -> float:
        started = time.perf_counter()
        kernel(inputs, weight)
        return time.perf_counter() - started

    try:
        own, other = zip(*[(seconds(nn.functional.linear), seconds(linear)) for _ in range(12)], strict=True)
    except (AttributeError, RuntimeError):  # this build of torch has no oneDNN
        return False
    return bool(min(own) > _CLEAR_GAIN * min(other))
