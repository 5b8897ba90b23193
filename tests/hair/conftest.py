import numpy as np
import pytest
import safetensors.numpy


def tiny_dinov2_tensors(depth=9, width=64, hidden=64):
    """A seeded checkpoint with the names and layout of facebook/dinov2-small."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + 5 * 5, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (width,),
    }
    weights = {f"attention.attention.{name}": (width, width) for name in ("query", "key", "value")}
    weights |= {"attention.output.dense": (width, width), "norm1": (width,), "norm2": (width,)}
    weights |= {"mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
    for layer in (f"encoder.layer.{i}" for i in range(depth)):
        for name, shape in weights.items():
            shapes |= {f"{layer}.{name}.weight": shape, f"{layer}.{name}.bias": shape[:1]}
        shapes |= {f"{layer}.layer_scale{i}.lambda1": (width,) for i in (1, 2)}
    random = np.random.RandomState(0)  # Its stream is frozen, unlike default_rng's.
    return {
        name: random.normal(0, 0.05 if len(shape) == 4 else 0.4, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    path = tmp_path_factory.mktemp("dinov2") / "model.safetensors"
    safetensors.numpy.save_file(tiny_dinov2_tensors(), path)
    return path


@pytest.fixture(scope="session")
def random_resnet(tmp_path_factory):
    """The first block of each stage, with the names and layout of microsoft/resnet-18."""
    block = "resnet.encoder.stages.{}.layers.0.{}".format
    kernels = {"resnet.embedder.embedder": (64, 3, 7, 7)}
    for stage, (before, after) in enumerate([(64, 64), (64, 128), (128, 256)]):
        kernels[block(stage, "layer.0")] = (after, before, 3, 3)
        kernels[block(stage, "layer.1")] = (after, after, 3, 3)
        kernels[block(stage, "shortcut")] = (after, before, 1, 1)
    random, tensors = np.random.default_rng(0), {}
    for layer, shape in kernels.items():
        tensors[f"{layer}.convolution.weight"] = np.float32(random.normal(0, 0.05, shape))
        for name in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{layer}.normalization.{name}"] = random.random(shape[0], np.float32)
    path = tmp_path_factory.mktemp("resnet") / "model.safetensors"
    safetensors.numpy.save_file(tensors, path)
    return path
