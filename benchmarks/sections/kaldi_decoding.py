"""Decoding with Kaldi's programs, scored as gslpy's own systems are."""

import json

import gslpy
from sections.bench import ROOT, shell

PHONES = "ls/manifests/phones.txt"


def make_graph(folder, *shape):
    shell(f"'{ROOT}/local/kaldi_phone_graph.sh' {PHONES} ls/data/train/phones.ctm {folder} {' '.join(map(str, shape))}")


def error_rate(command, part):
    """`command` writes decoded phone ids to its standard output."""
    decoded = gslpy.read_archive(f"ark:{{ {command}; }} 2>kaldi.log |", integers=True)
    gslpy.write_archive("decoded.ark", {key: ids - 1 for key, ids in decoded.items()})
    scored = shell(f"gslpy score-phones --json --phones {PHONES} decoded.ark ls/data/{part}/phones.ctm")
    return json.loads(scored)["phone_error_rate"]
