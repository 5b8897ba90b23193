"""The baselines, in PyTorch and ONNX Runtime."""

import io
import itertools
import os
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks import torch_loader, torch_matcher
from benchmarks.harness import Work
from benchmarks.inputs import NETWORKS, STEP_WARM_UPS, TestSet, morph_like, random_batch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TILE = 8192 if DEVICE == "cuda" else 1024
PAIRS = (("CS", "CS"), ("CS", "FH"), ("FH", "FH"))


def training_step(network: str, batch_size: int, steps: int, mode: str | None = None) -> Work:
    architecture, classes = NETWORKS[network]
    step = torch_matcher.training_step(architecture, classes, DEVICE, mode)
    images, labels = (torch.tensor(x, device=DEVICE) for x in random_batch(batch_size, classes))

    def run() -> None:
        for _ in range(steps):
            loss = step(images, labels)
        assert loss.isfinite()

    return Work(run, steps * batch_size, warm_ups=STEP_WARM_UPS, repeats=5)


def embedding(network: str, count: int) -> Work:
    """In full float32, as hairjax embeds."""
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    model = torch_matcher.backbone(NETWORKS[network][0]).eval().to(DEVICE)
    if DEVICE == "cuda":  # Without tensor cores, cuDNN's fastest kernels take channels first.
        model = torch.compile(model.to(memory_format=torch.contiguous_format))
    images = torch.tensor(random_batch(count, 1)[0])

    @torch.inference_mode()
    def run() -> None:
        batches = images.to(DEVICE).split(128 if DEVICE == "cuda" else 8)
        layout = torch.contiguous_format if DEVICE == "cuda" else torch.channels_last
        torch.cat(
            [model(torch_matcher.scaled(x).contiguous(memory_format=layout)) for x in batches]
        ).cpu()

    return Work(run, count)


def onnx_embedding(network: str, count: int) -> Work:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    images = torch_matcher.scaled(torch.tensor(random_batch(count, 1)[0])).contiguous()
    model, graph = torch_matcher.backbone(NETWORKS[network][0]).eval(), io.BytesIO()
    torch.onnx.export(model, (images[:8],), graph, input_names=["x"], dynamo=False)
    session = onnxruntime.InferenceSession(graph.getvalue(), providers=["CPUExecutionProvider"])

    def run() -> None:
        for batch in images.split(8):
            session.run(None, {"x": batch.numpy()})

    return Work(run, count)


def pasting_loader(data: str, probability: float, batches: int) -> Work:
    faces = torch_loader.PastedFaces(data, probability)
    sampler = torch.utils.data.RandomSampler(faces, replacement=True, num_samples=10**7)
    loader = torch.utils.data.DataLoader(
        faces, 128, sampler=sampler, num_workers=os.cpu_count() or 1, multiprocessing_context="fork"
    )
    stream = iter(loader)

    def run() -> None:
        for _ in itertools.islice(stream, batches):
            pass

    return Work(run, batches * 128)


def dprime(images: int) -> Work:
    test_set = morph_like(images, ("CM",))

    def run() -> None:
        for cell in _cells(test_set):
            moments = torch.zeros(2, 3, dtype=torch.float64, device=DEVICE)
            for genuine, impostor, count in _scores(*cell):
                moments += _moments(genuine, impostor, count)
            assert _dprime(moments) > 0

    return Work(run)


def bare_product(images: int, groups: tuple[str, ...]) -> Work:
    """The cosines of the same pairs, with nothing done to them."""
    test_set = morph_like(images, groups)

    def run() -> None:
        for group in groups:
            tiles = torch.tensor(test_set.embeddings[test_set.group == group]).split(TILE)
            for a, b in itertools.combinations_with_replacement(tiles, 2):
                _ = a @ b.T

    return Work(run)


def audit(images: int, groups: tuple[str, ...]) -> Work:
    """d′, histograms, the threshold for an FMR of 1e-4 and the errors at it, with no intervals."""
    test_set = morph_like(images, groups)

    def run() -> None:
        cells, pairs = list(_cells(test_set)), 0
        histograms = torch.zeros(len(cells), 2, 4096, dtype=torch.int64, device=DEVICE)
        for number, cell in enumerate(cells):
            moments = torch.zeros(2, 3, dtype=torch.float64, device=DEVICE)
            for genuine, impostor, count in _scores(*cell):
                moments += _moments(genuine, impostor, count)
                histograms[number, 0] += genuine.histc(4096, -1, 1).long()
                histograms[number, 1] += impostor.histc(4096, -1, 1).long()
                pairs += count
            assert _dprime(moments) > 0
        above = histograms[:, 1].sum(0).flip(0).cumsum(0)
        threshold = 1 - (above <= 1e-4 * pairs).sum() / 2048
        for cell in cells:
            errors = sum(
                (g < threshold).sum() + (i >= threshold).sum() for g, i, _ in _scores(*cell)
            )
            assert errors >= 0

    return Work(run, repeats=1 if images > 100_000 else 3)


def _cells(test_set: TestSet) -> Iterator[tuple]:
    units = torch.nn.functional.normalize(torch.tensor(test_set.embeddings, device=DEVICE))
    subjects = torch.tensor(test_set.subject, device=DEVICE)
    for group, pair in itertools.product(np.unique(test_set.group), PAIRS):
        rows = [np.flatnonzero((test_set.group == group) & (test_set.hair == h)) for h in pair]
        a, b = ([*zip(units[r].split(TILE), subjects[r].split(TILE), strict=True)] for r in rows)
        yield a, b, pair[0] == pair[1]


def _scores(a: list, b: list, is_within: bool) -> Iterator[tuple[torch.Tensor, torch.Tensor, int]]:
    """Each tile's genuine scores, the tile with all but impostors zeroed, and their number."""
    for (i, (x, whose_x)), (j, (y, whose_y)) in itertools.product(enumerate(a), enumerate(b)):
        if is_within and j < i:
            continue
        scores, same, count = x @ y.T, whose_x[:, None] == whose_y, len(x) * len(y)
        if is_within and i == j:
            scores, same, count = scores.triu_(1), same.triu_(1), len(x) * (len(x) - 1) // 2
        places = same.nonzero(as_tuple=True)
        genuine = scores[places]
        scores[places] = 0
        yield genuine, scores, count - len(genuine)


def _moments(genuine: torch.Tensor, impostor: torch.Tensor, count: int) -> torch.Tensor:
    rows = [(genuine, len(genuine)), (impostor.view(-1), count)]
    return torch.stack([torch.stack([x.new_full((), n), x.sum(), x @ x]) for x, n in rows])


def _dprime(moments: torch.Tensor) -> torch.Tensor:
    mean, square = (moments[:, 1:] / moments[:, :1]).T
    return (mean[0] - mean[1]) / (square - mean**2).mean().sqrt()
