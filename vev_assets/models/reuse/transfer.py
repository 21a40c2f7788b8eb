"""Copies to the device that do not make the host wait for it."""

import torch
from torch import Tensor


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda" or not tensor.is_cpu:
        return tensor
    with torch.cuda.device(device):  # a new thread would otherwise claim memory on the first GPU
        return tensor.pin_memory()


def send(tensor: Tensor, device: torch.device) -> Tensor:
    return pinned(tensor, device).to(device, non_blocking=device.type == "cuda")
