import os
import subprocess
import sys
import zlib

import pyarrow
import pytest

from hairjax import compilation_cache


def test_an_entry_that_was_cut_short_is_written_again(tmp_path):
    script = "import jax; from hairjax import devices; devices.setup(); "
    script += (
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); jax.numpy.sin(1.)"
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    environment["HAIRJAX_CACHE"] = str(tmp_path)
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    subprocess.run(command, env=environment, check=True)
    (entry,) = tmp_path.glob("compiled/*-cache")
    os.truncate(entry, 100)
    subprocess.run(command, env=environment, check=True)
    assert entry.stat().st_size > 100


@pytest.mark.parametrize("compress", [zlib.compress, lambda x: pyarrow.compress(x, "zstd", True)])
def test_only_sound_and_recent_entries_stay(tmp_path, monkeypatch, compress):
    entry = compress(bytes(range(256)) * 9)
    for age, name in enumerate(["cut", "new", "old", "oldest"]):
        (tmp_path / f"{name}-cache").write_bytes(entry[:-5] if name == "cut" else entry)
        os.utime(tmp_path / f"{name}-cache", (1000 - age, 1000))
    monkeypatch.setattr(compilation_cache, "MAX_BYTES", 2.5 * len(entry))
    compilation_cache.tidy(tmp_path)
    assert {path.name for path in tmp_path.glob("*-cache")} == {"new-cache", "old-cache"}
