"""Writers of the formats that hairjax reads, made from the formats' descriptions."""

import struct

import cv2
import numpy as np
import pytest

from hairjax import HairjaxError

MAGIC = bytes.fromhex("0a23d7ce")


def refused(match):
    """Expect a HairjaxError of one line that matches."""
    return pytest.raises(HairjaxError, match=match, check=lambda error: "\n" not in str(error))


def png(value, size=112):
    """An image whose red channel is `value`, green 1 and blue 2."""
    return cv2.imencode(".png", np.full((size, size, 3), (2, 1, value), np.uint8))[1].tobytes()


def reds(dataset):
    return dataset.images(range(len(dataset)))[:, 0, 0, 0].tolist()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_records(path, records):
    """Write (key, label or labels, body) in the order given, splitting at the magic number."""
    data, index = b"", ""
    for key, label, body in records:
        vector = label if isinstance(label, list) else []
        payload = struct.pack("<IfQQ", len(vector), 0 if vector else label, key, 0)
        payload += struct.pack(f"<{len(vector)}f", *vector) + body
        cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
        spans = zip([0, *(cut + 4 for cut in cuts)], [*cuts, len(payload)], strict=True)
        kinds = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
        index += f"{key}\t{len(data)}\n"
        for kind, (start, end) in zip(kinds, spans, strict=True):
            data += MAGIC + struct.pack("<I", kind << 29 | end - start) + payload[start:end]
            data += bytes(-len(data) % 4)
    put(path.with_suffix(".idx"), index)
    return put(path, data)
