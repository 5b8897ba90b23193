"""The baseline: the IR backbone and AdaFace, as a PyTorch user would write and train them."""

import math
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from hairjax.models.backbone import Architecture


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.BatchNorm2d(inputs),
            nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.PReLU(outputs),
            nn.Conv2d(outputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.stride = stride
        self.projection: nn.Module | None = None
        if inputs != outputs:
            conv = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.projection = nn.Sequential(conv, nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.projection is not None:
            return self.branch(x) + self.projection(x)
        return self.branch(x) + (x[:, :, ::2, ::2] if self.stride == 2 else x)


def backbone(architecture: Architecture) -> nn.Sequential:
    width = architecture.widths[0]
    layers = [nn.Conv2d(3, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width), nn.PReLU(width)]
    for outputs, count in zip(architecture.widths, architecture.blocks, strict=True):
        for index in range(count):
            layers.append(Block(width, outputs, 2 if index == 0 else 1))
            width = outputs
    network = nn.Sequential(
        *layers,
        nn.BatchNorm2d(width),
        nn.Dropout(0.4),
        nn.Flatten(),
        nn.Linear(math.prod(architecture.feature_shape), architecture.embedding_size),
        nn.BatchNorm1d(architecture.embedding_size, affine=False),
    )
    return network.to(memory_format=torch.channels_last)


def scaled(images: torch.Tensor) -> torch.Tensor:
    """uint8 (n, h, w, 3) to channels-last floats in [-1, 1]."""
    return images.permute(0, 3, 1, 2).float() / 127.5 - 1


class AdaFaceLoss(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.backbone = backbone(architecture)
        self.kernel = nn.Parameter(torch.rand(architecture.embedding_size, classes) * 2 - 1)
        self.register_buffer("norm_stats", torch.tensor([20.0, 100.0]))

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
            embeddings = self.backbone(scaled(images))
        embeddings = embeddings.float()
        norms = embeddings.norm(dim=1, keepdim=True)
        cosines = (embeddings / norms @ functional.normalize(self.kernel, dim=0)).clamp(
            -0.999, 0.999
        )
        with torch.no_grad():
            quality = norms.clamp(0.001, 100)
            self.norm_stats.lerp_(torch.stack([quality.mean(), quality.std()]), 0.01)
            z = (0.333 * (quality - self.norm_stats[0]) / (self.norm_stats[1] + 1e-3)).clamp(-1, 1)
        angle = cosines.gather(1, labels[:, None]).acos() - 0.4 * z
        target = angle.clamp(1e-3, math.pi - 1e-3).cos() - (0.4 + 0.4 * z)
        return functional.cross_entropy(64 * cosines.scatter(1, labels[:, None], target), labels)


def training_step(
    architecture: Architecture, classes: int, device: str, compile_mode: str | None = None
) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """A function that takes one SGD step, and returns the loss without waiting for it."""
    torch.backends.cudnn.benchmark = True
    model = AdaFaceLoss(architecture, classes).to(device)
    norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm2d)]
    exempt = {parameter for norm in norms for parameter in norm.parameters()}
    groups = [
        {"params": [p for p in model.parameters() if p not in exempt], "weight_decay": 5e-4},
        {"params": list(exempt)},
    ]
    optimizer = torch.optim.SGD(groups, lr=0.01, momentum=0.9, fused=True)
    loss_of = torch.compile(model, mode=compile_mode) if compile_mode else model

    def step(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(images, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
