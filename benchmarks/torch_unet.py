"""A small U-Net with float weights, as PyTorch users write one. It knows nothing of twncc."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

WIDTHS, EPOCHS, BATCH = (4, 8, 16), 1, 16


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    def one(channels: int) -> list[nn.Module]:
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(*one(inputs), *one(outputs))


def doubling(growth: str, channels: int) -> nn.Module:
    """Twice the rows and columns, and half the channels."""
    if growth == "transposed":
        return nn.ConvTranspose2d(channels, channels // 2, 2, stride=2)
    narrow = nn.Conv2d(channels, channels // 2, 1)
    return nn.Sequential(narrow, nn.Upsample(scale_factor=2, mode=growth))


class UNet(nn.Module):
    def __init__(self, growth: str) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(double_convolution, (1, *WIDTHS), WIDTHS))
        self.grow = nn.ModuleList(doubling(growth, width) for width in WIDTHS[:0:-1])
        self.up = nn.ModuleList(double_convolution(width, width // 2) for width in WIDTHS[:0:-1])
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], dim=1))
        return self.head(x)


def _images(pixels: np.ndarray) -> torch.Tensor:
    return torch.tensor(pixels)[:, None] / 255


def trained(growth: str, x: np.ndarray, y: np.ndarray) -> nn.Module:
    torch.manual_seed(0)
    module, frames, targets = UNet(growth), _images(x), _images(y)
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.mse_loss(module(frames[batch]), targets[batch]).backward()
            optimizer.step()
    return module.eval()


def outputs(module: nn.Module, x: np.ndarray) -> np.ndarray:
    """A flat row for each frame."""
    with torch.no_grad():
        return module(_images(x)).flatten(1).numpy()


def exported(module: nn.Module, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        module, (torch.zeros(1, 1, 28, 28),), path := folder / "unet.onnx", verbose=False
    )
    return path
