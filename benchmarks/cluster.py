"""Times `infer` on local Dask clusters of one-core workers, and compares what they find."""

import argparse

import generated
from distributed import LocalCluster
from measure import header, kbinfer, row, workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", nargs="?", type=int, default=4_000_000)
    parser.add_argument("--workers", nargs="*", type=int, default=[1, 2])
    parser.add_argument("--effort", default="standard")
    generated.add_options(parser)
    options = parser.parse_args()
    with workspace() as path:
        generated.write(path.parent, options.facts, options)
        kbinfer(path, "load", path.with_name("train.txt"))
        kbinfer(path, "train", "--effort", options.effort)
        output = path.with_name("inferred.csv")
        header("Workers", "Seconds", "Same facts, probabilities and reasons")
        row("none", round(kbinfer(path, "infer", "--output", output).seconds), "")
        expected = output.read_bytes()
        for count in options.workers:
            kbinfer(path, "undo")
            kbinfer(path, "status")  # takes the new snapshot
            settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            with LocalCluster(n_workers=count, memory_limit=None, **settings) as local:
                address = local.scheduler_address
                cost = kbinfer(path, "infer", "--output", output, "--cluster", address)
            row(count, round(cost.seconds), output.read_bytes() == expected)


if __name__ == "__main__":
    main()
