"""Write the files in samples/ with real PyTorch: `python tests/published/make_samples.py`."""

import argparse
import collections
import sys
import types
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

SAMPLES = Path(__file__).with_name("samples")
WIDTHS = (2, 3, 4, 5)
STAGES = list(zip(WIDTHS[:1] + WIDTHS[:-1], WIDTHS, strict=True))


def conv(before, after, stride=1, size=3):
    return nn.Conv2d(before, after, size, stride, size // 2, bias=False)


def branch(before, after):
    return {
        "bn1": nn.BatchNorm2d(before),
        "conv1": conv(before, after),
        "bn2": nn.BatchNorm2d(after),
        "prelu": nn.PReLU(after),
        "conv2": conv(after, after, 2),
        "bn3": nn.BatchNorm2d(after),
    }


def projection(before, after):
    return nn.Sequential(conv(before, after, 2, size=1), nn.BatchNorm2d(after))


def named(**layers):
    return nn.Sequential(collections.OrderedDict(layers))


class AdaFaceBlock(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.shortcut_layer = nn.MaxPool2d(1, 2) if before == after else projection(before, after)
        self.res_layer = nn.Sequential(*branch(before, after).values())

    def forward(self, x):
        return self.res_layer(x) + self.shortcut_layer(x)


class InsightfaceBlock(nn.ModuleDict):
    def __init__(self, before, after):
        super().__init__({**branch(before, after), "downsample": projection(before, after)})

    def forward(self, x):
        *layers, shortcut = self.values()
        return nn.Sequential(*layers)(x) + shortcut(x)


def adaface():
    return named(
        input_layer=nn.Sequential(conv(3, 2), nn.BatchNorm2d(2), nn.PReLU(2)),
        body=nn.Sequential(*(AdaFaceBlock(*stage) for stage in STAGES)),
        output_layer=nn.Sequential(
            *(nn.BatchNorm2d(5), nn.Dropout(), nn.Flatten()),
            *(nn.Linear(5 * 49, 6), nn.BatchNorm1d(6, affine=False)),
        ),
    )


def insightface():
    return named(
        conv1=conv(3, 2),
        bn1=nn.BatchNorm2d(2),
        prelu=nn.PReLU(2),
        **{f"layer{i + 1}": nn.Sequential(InsightfaceBlock(*s)) for i, s in enumerate(STAGES)},
        bn2=nn.BatchNorm2d(5),
        flatten=nn.Flatten(),
        fc=nn.Linear(5 * 49, 6),
        features=nn.BatchNorm1d(6),
    )


def randomized(network):
    """With values that half precision of either kind holds exactly."""
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            low = 16 if tensor.ndim == 1 and not name.endswith(("bias", "mean")) else -32
            tensor.copy_(torch.randint(low, 33, tensor.shape) / (64 if tensor.ndim > 1 else 32))
    return network.eval()


def foreign_class(module, name, base):
    """A class that pickles under another package's name."""
    parts = module.split(".")
    for end in range(len(parts)):
        package = ".".join(parts[: end + 1])
        sys.modules.setdefault(package, types.ModuleType(package))
    setattr(sys.modules[module], name, type(name, (base,), {"__module__": module}))
    return getattr(sys.modules[module], name)


def lightning_checkpoint(network):
    callback = foreign_class(
        "pytorch_lightning.callbacks.model_checkpoint", "ModelCheckpoint", object
    )
    settings = foreign_class("pytorch_lightning.utilities.parsing", "AttributeDict", dict)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    state_dict = named(model=network).state_dict()
    state_dict["head.kernel"] = nn.Parameter(torch.ones(6, 3))
    return {
        "state_dict": state_dict,
        "callbacks": {callback: {"best_model_score": torch.tensor(0.9), "dirpath": Path("runs")}},
        "hyper_parameters": settings(args=argparse.Namespace(arch="ir_18"), best=np.float64(0.9)),
        "optimizer_states": [optimizer.state_dict()],
        "lr_schedulers": [torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 2]).state_dict()],
    }


def transposed(tensor):
    return tensor.permute(tuple(reversed(range(tensor.ndim))))


def views_of_one_storage(state_dict):
    """Half-precision tensors with reversed strides, at offsets in a storage that they share."""
    flipped = {name: transposed(tensor) for name, tensor in state_dict.items()}
    storage = torch.cat([tensor.flatten().half() for tensor in flipped.values()])
    pieces = storage.split([tensor.numel() for tensor in flipped.values()])
    return {
        name: transposed(piece.view(tensor.shape))
        for (name, tensor), piece in zip(flipped.items(), pieces, strict=True)
    }


def write_magface():
    """insightface's layers, with variances small enough for MagFace's epsilon to matter."""
    torch.manual_seed(1)
    network = randomized(insightface())
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.eps = 2e-5
            norm.running_var /= 2**14
            norm.weight.data /= 2**7
    state_dict = named(features=named(module=network), fc=nn.Linear(6, 3)).state_dict()
    torch.save({"epoch": 25, "arch": "iresnet", "state_dict": state_dict}, SAMPLES / "magface.pth")
    bgr = torch.tensor(np.load(SAMPLES / "expected.npz")["images"]).permute(0, 3, 1, 2).flip(1)
    np.save(SAMPLES / "magface.npy", network(bgr / 255).detach())


def main():
    torch.manual_seed(0)
    SAMPLES.mkdir(exist_ok=True)
    ada, insight = randomized(adaface()), randomized(insightface())
    torch.save(lightning_checkpoint(ada), SAMPLES / "adaface.ckpt")
    cvlface = named(net=ada).state_dict()
    torch.save({k: v.bfloat16() for k, v in cvlface.items()}, SAMPLES / "cvlface.pt")
    hub = {f"model.{name}": tensor.bfloat16() for name, tensor in cvlface.items()}
    safetensors.torch.save_file(hub, SAMPLES / "cvlface.safetensors")
    legacy = {"_use_new_zipfile_serialization": False}
    torch.save(insight.state_dict(), SAMPLES / "insightface_legacy.pth", **legacy)
    views = views_of_one_storage(named(module=insight).state_dict())
    torch.save({"epoch": 1, "state_dict_backbone": views}, SAMPLES / "insightface_views.pt")

    images = np.random.default_rng(0).integers(256, size=(2, 7, 7, 3), dtype=np.uint8)
    images = images.repeat(16, 1).repeat(16, 2)
    rgb = torch.tensor(images).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.no_grad():
        np.savez_compressed(
            SAMPLES / "expected.npz",
            images=images,
            adaface_bgr=ada(rgb.flip(1)),
            adaface_rgb=ada(rgb),
            insightface=insight(rgb),
        )


if __name__ == "__main__":
    main()
    write_magface()
