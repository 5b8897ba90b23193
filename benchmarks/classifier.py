"""The classifier alone, at two million classes: `python -m benchmarks.classifier`.

Each figure comes from a process of its own, on simulated CPU devices. Memory is XLA's account of
the compiled step, and time is CPU time, so neither needs a quiet machine.
"""

import json
import os
import subprocess
import sys
import time

CLASSES, WIDTH, BATCH = 2_000_000, 64, 64
CASES = [(1, 1.0), (2, 1.0), (4, 1.0), (8, 1.0), (1, 0.1), (8, 0.1)]


def measure(rate: float) -> dict[str, float]:
    import flax.linen as nn
    import jax
    import jax.numpy as jnp
    import numpy as np

    from hairjax import config, devices
    from hairjax.models.backbone import Architecture
    from hairjax.training import optimizer, step
    from hairjax.training.classifier import Split

    class Negligible(nn.Module):
        @nn.compact
        def __call__(self, images: jax.Array, train: bool) -> jax.Array:
            return nn.Dense(WIDTH)(images[:, 0, :, 0] / 255)

    count = jax.device_count()
    network = step.Network(
        Architecture((1, 1, 1, 1)),
        config.Head(sample_rate=rate),
        0.0,
        jnp.float32,
        config.Custom("head", backbone=Negligible()),
        Split(CLASSES, count) if count > 1 or rate < 1 else None,
    )
    rng = np.random.RandomState(0)
    view = step.View(
        rng.randint(0, 256, (BATCH, 112, 112, 3), np.uint8), np.zeros((BATCH, 3), bool)
    )
    batch = devices.split(step.Batch((view,), rng.randint(0, CLASSES, BATCH, np.int32)))
    hyper = devices.replicate(
        optimizer.make_hyperparameters(config.Optim(), 100, jax.random.key(0))
    )
    state, train_step = (
        step.initial_state(0, network, CLASSES).placed(),
        step.compiled_step(network),
    )
    memory = train_step.lower(state, hyper, batch).compile().memory_analysis()
    seconds = []
    for _ in range(4 if count == 1 else 0):
        start = time.process_time()
        state, _ = jax.block_until_ready(train_step(state, hyper, batch))
        seconds.append(time.process_time() - start)
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "state_mb": round(held / 1e6),
        "peak_mb": round((held + memory.temp_size_in_bytes) / 1e6),
        **({"cpu_seconds": round(min(seconds[1:]), 3)} if seconds else {}),
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(float(sys.argv[1]))))
    else:
        for count, rate in CASES:
            command = [sys.executable, "-m", "benchmarks.classifier", str(rate)]
            environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(count)}
            figures = subprocess.check_output(command, env=environment, text=True)
            print(f"{count} device(s), rate {rate}: {figures}", end="", flush=True)
