"""What frames, dates, holes, many series and many groups cost beside the plain call."""

import numpy as np
import pandas as pd
import polars as pl

import fastsmooth as fs
from benchmarks.compare.pages import duration, table
from benchmarks.designs import MILLION, Sample
from benchmarks.measure import interleaved
from benchmarks.peers import KernSmooth


def _forms():
    d = Sample("uniform", MILLION)
    frame, polars, dates = d.frame, pl.DataFrame({"x": d.x, "y": d.y}), d.dates
    zoned = pd.Series(dates).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for name, arguments, target in (
        ("pandas columns", (frame["x"], frame["y"], d.h), 1.1),
        ("polars columns", (polars["x"], polars["y"], d.h), 1.1),
        ("dates", (dates, d.y, "1D"), 2),
        ("pandas dates with a time zone", (zoned, d.y, "1D"), 2),
        ("5% of y missing", (d.x, d.y_with_holes, d.h), 2),
    ):
        yield (
            name,
            lambda own=arguments: fs.loclin(*own),
            "arrays",
            lambda: fs.loclin(d.x, d.y, d.h),
            target,
        )


def _series():
    d = Sample("uniform", 1000)
    y = d.series(1000)
    columns = y.T.copy()
    for name, call, target in (
        ("h = 1%", lambda own: fs.loclin(d.x, own, d.h), 1 / 3),
        ("h = 20%", lambda own: fs.loclin(d.x, own, 20 * d.h), 1 / 3),
        ("k-NN", lambda own: fs.knn(d.x, own, 30), None),
    ):
        ours, loop = lambda call=call: call(y), lambda call=call: [*map(call, columns)]
        yield f"1,000 series of 1,000, {name}", ours, "a loop", loop, target


def _groups():
    groups = Sample("uniform", MILLION).frame.groupby(np.arange(MILLION) // 100)

    def peer(group):
        x = group["x"].to_numpy()
        return pd.Series(KernSmooth.curve(x, group["y"].to_numpy(), 0.05, x), group.index)

    def ours():
        return groups.apply(lambda group: fs.loclin(group["x"], group["y"], 0.05))

    def idle():
        return groups.apply(lambda group: pd.Series(group["y"].to_numpy(), group["x"].index))

    yield "10,000 groups of 100", ours, "KernSmooth", lambda: groups.apply(peer), 0.5
    yield "10,000 groups of 100", ours, "returning y as a new series", idle, 1.5


def containers():
    """Gaussian `loclin` on a million rows in all. A target is the greatest ratio allowed.

    The groups go through pandas `groupby().apply` with h = 5%, and need meet only one target.
    """

    def row(name, ours, other_name, other, target):
        time, beside = interleaved(ours, other, budget=2.0)
        wanted = f"{target:.2g}{'' if time <= target * beside else ', missed'}" if target else ""
        return name, duration(time), other_name, f"{time / beside:.2f}", wanted

    rows = (row(*case) for cases in (_forms, _series, _groups) for case in cases())
    return table(["work", "time", "beside", "ratio of the times", "target"], rows)
