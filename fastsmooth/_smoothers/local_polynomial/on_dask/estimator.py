"""The usual search for h, guided by the sample and scored on all the rows."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastsmooth._core.estimator import Judge, Scale, Scorer, Scoring, scorer_of_models
from fastsmooth._core.families import has_only_zeros_and_ones, is_binary
from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.model import ANY, ChunkedEstimator, ChunkedModel, bundle_source, pilot_on_dask
from fastsmooth._selection.automatic.bundles import gaps_around
from fastsmooth._selection.automatic.pilot import Pilot
from fastsmooth._selection.automatic.single import PooledJudge
from fastsmooth._selection.search import Choice, select, warn
from fastsmooth._smoothers.local_polynomial.automatic import choose_profile
from fastsmooth._smoothers.local_polynomial.condensed.scorer import least_for_leaves
from fastsmooth._smoothers.local_polynomial.condensed.sources import TooFineError
from fastsmooth._smoothers.local_polynomial.estimator import LocalEstimator
from fastsmooth._smoothers.local_polynomial.on_dask.likelihood import MeansOnDask
from fastsmooth._smoothers.local_polynomial.on_dask.model import ChunkedScorer, GaussianModel
from fastsmooth._smoothers.local_polynomial.on_dask.source import ChunkedRows
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth

_STEP_DOWN = 4  # The next search starts this many times below the least h that may be the best.


class _FromLeast(NamedTuple):
    """The `AllRows` of a search that goes no lower than `least_h`, unless that is 0."""

    guide: LocalEstimator
    chunks: Chunks
    least_h: float
    has_grid: bool
    judged: Judge | None
    model: Callable[[float], ChunkedModel]

    def judge(self) -> Judge | None:
        return self.judged

    def scale(self) -> Scale:
        scale = self.guide.scale()
        roughest = min(self.least_h or scale.roughest, scale.smoothest)
        return scale._replace(roughest=roughest, typical=max(scale.typical, roughest))

    def scorer(self, scoring: Scoring) -> Scorer:
        if self.guide.form.family:
            return scorer_of_models(self.model, scoring)
        smoothest = None if self.has_grid else self.scale().smoothest
        return ChunkedScorer(self.chunks, self.guide.degree, scoring, smoothest)


class GaussianOnDask(ChunkedEstimator[LocalEstimator]):
    supports = frozendict(
        degree=range(4),
        kernel=["gaussian"],
        min_neighbors=[None, 0],
        bridge_gaps=[False],
        profile=ANY,
        bounded=[None, False],
        family=ANY,
        period=[None],
        side=["both"],
    )

    def model(self, value: Bandwidth) -> ChunkedModel:
        guide, places = self.guide, self.guide.bridges()
        gaps = gaps_around(bundle_source(self.chunks), places) if len(places) else None
        model_for = partial(GaussianModel, self.chunks, guide.bandwidth(value), guide.degree, gaps)
        if not (family := guide.form.family):
            return model_for()
        family.check(self.chunks.sample)
        return MeansOnDask(model_for(family), model_for(), family, guide.degree)

    def _pilot(self) -> Pilot:
        pilot_on_dask(self.chunks)  # The guide then finds the pilot of all the rows in its cache.
        return self.guide.pilot()

    def choose(self) -> dict[str, Any]:
        guide, chunks = self.guide, self.chunks
        may_be_binary = guide.may_be_binomial and is_binary(chunks.sample)
        if may_be_binary and chunks.reduce(has_only_zeros_and_ones, operator.and_):
            binomial = GaussianOnDask(replace(guide, family="binomial"), chunks)
            return binomial.choose() | {"family": "binomial"}
        if guide.min_neighbors is not None:
            return {"h": self.select(None, "auto", None).best}
        return choose_profile(self._pilot(), guide.form, chunks.sample.conventions.axes[0])

    def select(self, grid: Any, criterion: Any, df: Any) -> Choice:
        """Search the bandwidths that one pass serves, and then smaller ones if need be.

        Those cost more passes. They are tried only while the best h, on all the rows or on the
        sample, is no greater than the least that has been searched.
        """
        guide, chunks, judge = self.guide, self.chunks, None
        if criterion == "auto" and df is None:
            judge = PooledJudge(self._pilot(), guide.form.deviation, guide.degree)
        is_known = grid is not None or judge is not None

        def from_least(h: float) -> Choice:
            return select(
                guide,
                grid,
                criterion,
                df,
                all_rows=_FromLeast(guide, chunks, h, is_known, judge, self.model),
            )

        least = least_for_leaves(ChunkedRows(chunks), guide.degree)
        if is_known or df is not None:
            return from_least(least)
        roughest = guide.scale().roughest
        least = max(least, roughest)
        chosen = from_least(least)
        share = min(guide.sample.n / chunks.n, 1)
        has_ties = 2 * len(guide.cache.sites.distinct) < guide.sample.n
        lowest = roughest if has_ties else roughest * share  # More rows lie closer together.
        hint = select(guide, criterion="aicc").best
        while lowest < least and (wanted := min(hint, chosen.best)) <= least * 1.001:
            least = max(wanted * share**0.2 / _STEP_DOWN, lowest)  # The best h goes as n^(−1/5).
            try:
                chosen = from_least(least)
            except TooFineError:
                warn(
                    "the best h may be smaller than Dask arrays allow; "
                    "split the data by ranges of x"
                )
                break
        return chosen
