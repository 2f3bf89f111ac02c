"""Cuts each kind of file at every byte and flips random bytes, under a memory cap. Run by test_damage.py."""

import resource
import sys
from pathlib import Path

import kaldiio
import numpy as np

from gslpy import InputError, read_archive, write_archive
from gslpy.io.framing import frames_to_intervals
from gslpy.io.label_files import write_ctm, write_textgrids
from gslpy.io.labels import read_labels
from gslpy.io.options import FramingOptions
from gslpy.io.phones import PhoneSet

rng = np.random.default_rng(0)
MATRICES = {key: rng.dirichlet(np.ones(3), 9).astype(np.float32) for key in ("one", "two")}
LABELS = {key: np.repeat(np.int32([11, 2, 10]), 4) for key in ("one", "two")}
PHONES = PhoneSet([f"p{n}x" for n in range(12)])


def read(kind, path):
    if kind in ("ctm", "textgrid", "phn", "lab"):
        source = str(path if kind == "ctm" else path.parent)
        return read_labels(source, None, len(PHONES), PHONES, FramingOptions())
    if "labels" in kind:
        keys = dict.fromkeys(read_archive(path, integers=True), 12)
        return read_labels(str(path), keys, 12, None, FramingOptions())
    return dict(read_archive(path))


def make(kind):
    path, intervals = Path(kind, "one.ark"), frames_to_intervals(LABELS["one"], PHONES.names)
    path.parent.mkdir()
    if kind.startswith("compressed"):
        kaldiio.save_ark(str(path), MATRICES, compression_method=int(kind[-1]))
    elif kind == "ctm":
        write_ctm(path, dict.fromkeys(LABELS, intervals).items())
    elif kind == "textgrid":
        write_textgrids(path.parent, [("one", intervals)])
        path = path.with_suffix(".TextGrid")
    elif kind in ("phn", "lab"):
        path = path.with_suffix(f".{kind}")
        lines = [
            f"{round(a * 16000)} {round(b * 16000)} {p}" if kind == "phn" else f"{b} 125 {p}" for a, b, p in intervals
        ]
        path.write_text("#\n" * (kind == "lab") + "\n".join(lines) + "\n")
    else:
        path = path.with_suffix(".gz") if "gzip" in kind else path
        write_archive(
            f"ark{',t' * ('text' in kind)}:{path}", LABELS if "labels" in kind else MATRICES, sparse="sparse" in kind
        )
    return path


def attempt(kind, path, content):
    path.write_bytes(content)
    try:
        return read(kind, path)
    except InputError:
        return None


def main():
    with open("/proc/self/statm") as status:
        cap = int(status.read().split()[0]) * resource.getpagesize() + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for kind in sys.argv[1:]:
        path = make(kind)
        whole, expected, refused = path.read_bytes(), read(kind, path), 0
        for cut in range(len(whole)):
            found = attempt(kind, path, whole[:cut])
            refused += found is None
            # Lists of timed labels have no end mark. Their length is checked against the audio's instead.
            for key, values in found.items() if found and kind not in ("ctm", "phn", "lab") else ():
                assert np.array_equal(values, expected[key]), f"{kind} cut at {cut} gave other values for {key}"
            if found and kind.startswith(("binary", "labels", "sparse", "compressed")):
                assert cut == whole.index(b"two "), f"{kind} cut at {cut} passed for whole"
        assert refused > len(whole) / 2, kind
        for _ in range(400):
            damaged = np.frombuffer(whole, np.uint8).copy()
            places = rng.integers(len(whole), size=rng.integers(1, 4))
            damaged[places] = rng.integers(256, size=len(places))
            attempt(kind, path, damaged.tobytes())


if __name__ == "__main__":
    main()
