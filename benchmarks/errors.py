"""Precision on planted errors, in the union of a set's splits, and true-or-false accuracy."""

import argparse

from measure import header, kbinfer, row, workspace

from kbinfer.options import ErrorKind

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--planted", nargs="*", default=["fb15k-237", "wn18rr"])
parser.add_argument("--triples", nargs="*", default=["fb13", "codex-s"])
options = parser.parse_args()
header("Set", *ErrorKind)
for name in options.planted:
    with workspace() as path:
        kbinfer(path, "load", name, f"{name}:valid", f"{name}:test")
        found = kbinfer(
            path, "evaluate", "--task", "anomaly", *(f"--errors={kind}" for kind in ErrorKind)
        )
    row(
        name,
        *(
            f"{own['precision@1%']:.3f} / {own['precision@5%']:.3f}"
            for own in found.json()["errors"].values()
        ),
    )
header("Set", "True-or-false accuracy", "Of predict alone", "Link MRR")
for name in options.triples:
    with workspace() as path:
        kbinfer(path, "load", name)
        kbinfer(path, "train")
        checked = kbinfer(path, "evaluate", "--task", "triple").json()
        row(
            name,
            checked["accuracy"],
            checked["predict_accuracy"],
            kbinfer(path, "evaluate").json()["mrr"],
        )
