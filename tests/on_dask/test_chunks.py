"""Dask arrays give what the same rows give in memory."""

import pickle
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastsmooth as fs
from fastsmooth._dask import passes
from fastsmooth._dask.chunks import Chunks
from fastsmooth._engine.gaussian import LEAF_SIZE
from fastsmooth._smoothers.local_polynomial.on_dask import source
from fastsmooth.sklearn import LocalPolynomialRegressor
from tests.support.designs import DESIGNS, clusters
from tests.support.oracles.local_polynomial import exact

N = 40_000
RNG = np.random.default_rng(0)
X, NOISE, WEIGHTS = RNG.random(N), RNG.normal(size=N), RNG.lognormal(size=N)
Y = np.sin(9 * X) + NOISE
SMOOTHERS = fs.LocalPolynomial(0.02), fs.Regressogram(30)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def results(monkeypatch):
    """What each pass over the chunks brought back."""
    found, summarise = [], passes.Passes.summarise

    def record(*args):
        found.append(summarise(*args))
        return found[-1]

    monkeypatch.setattr(passes.Passes, "summarise", record)
    return found


def lazy(*columns, count=5):
    return [c if c is None else da.from_array(c, -(-len(c) // count)) for c in columns]


def assert_same_fit(smoother, x, y, w=None, at=()):
    held = smoother.fit(x, y, weights=w)
    *columns, weights = lazy(x, y, w)
    fit, allowed = smoother.fit(*columns, weights=weights), 1e-9 * (np.nanmax(y) - np.nanmin(y))
    for part in "fitted", "residuals", "loo_residuals":
        np.testing.assert_allclose(getattr(fit, part), getattr(held, part), 1e-8, allowed)
    np.testing.assert_allclose(fit.leverage, held.leverage, 1e-9)
    for score in "n", "df", "mse", "loocv", "gcv", "aicc", "sigma2":
        assert getattr(fit, score) == pytest.approx(getattr(held, score), 1e-7, nan_ok=True), score
    if len(at):
        found, expected = fit.predict(at), held.predict(at)
        assert np.array_equal(np.isnan(found), np.isnan(expected))
        assert not np.any(abs(found - expected) > allowed * abs(held.matrix(at)).sum(axis=1))


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_matches_memory(design):
    rng = np.random.default_rng(len(design))
    x = DESIGNS[design](rng, N)
    spread = np.subtract(*np.quantile(x, [0.9, 0.1]))
    y = np.sin(9 * (x - x.min()) / spread) + NOISE
    for degree, share, w in (1, 0.003, None), (3, 0.1, WEIGHTS):
        at = rng.choice(x, 50) + share * spread * rng.uniform(-9, 9, 50)
        assert_same_fit(fs.LocalPolynomial(share * spread, degree), x, y, w, at)
    for bins, w in (7, WEIGHTS), (20_000, None), (3000, WEIGHTS**4):
        assert_same_fit(fs.Regressogram(bins), x, y, w, at)


@pytest.mark.parametrize("gap", [0.05, 0.075, 0.0799, 0.2])
def test_a_lone_row_beside_a_dense_edge_meets_the_definition(gap, degree):
    """Its window ends among rows that a leaf would blur."""
    x, y, w = np.append(X[:6000] / 30, -gap), Y[:6001], np.ones(6001)
    at = [-gap, -0.06, -0.079]
    for deriv in {0, degree}:
        found = fs.locpoly(*lazy(x, y), 0.01, degree=degree, deriv=deriv, at=at)
        value, allowed = exact(x, y, w, at[2], 0.01, "gaussian", degree)[0][deriv]
        assert found[2] == pytest.approx(value, rel=0, abs=allowed)
    assert_same_fit(fs.LocalPolynomial(0.01, degree), x, y, at=at)


@pytest.mark.parametrize("smoother", [*SMOOTHERS, fs.Regressogram([0.2, 0.3, 0.30001, 0.9])])
def test_holes_and_zero_weights(smoother):
    x = np.where(NOISE > 2, np.nan, X)
    y = np.where((NOISE < -2) | (abs(X - 0.6) < 0.13), np.nan, Y)
    w = np.where(abs(NOISE) < 0.1, 0, WEIGHTS)
    y[: N // 4] = np.nan  # a whole chunk
    assert_same_fit(smoother, x, y, w, at=[0.5, 0.6, 1.1])


@pytest.mark.parametrize("n", [1, 2, 7])
def test_few_rows(n):
    for smoother in fs.LocalPolynomial(0.005, 0), fs.LocalPolynomial(1.0), fs.Regressogram(3):
        assert_same_fit(smoother, X[:n], Y[:n], WEIGHTS[:n])


@pytest.mark.parametrize(("x_unit", "y_unit", "w_unit"), [(1e-200, 1, 1), (1, 1e130, 1e-200)])
def test_extreme_units(x_unit, y_unit, w_unit):
    for smoother in fs.LocalPolynomial(0.02 * x_unit), fs.Regressogram(30):
        assert_same_fit(smoother, X * x_unit, Y * y_unit, WEIGHTS * w_unit)


@pytest.mark.parametrize("far", [3.0, 3e6, 1e12])
def test_an_outlier_is_predicted_by_all_the_rows_tied_for_nearest(far):
    x, y = np.append(X, far), np.append(100 * X + NOISE, 0)
    for smoother in fs.LocalPolynomial(0.2), fs.Regressogram(2):
        found, expected = smoother.fit(*lazy(x, y)), smoother.fit(x, y)
        assert found.loo_residuals[-1].compute() == pytest.approx(expected.loo_residuals[-1], 1e-9)


def test_many_strays_are_settled_in_their_chunks(monkeypatch):
    monkeypatch.setattr(passes, "_SLICE_ROWS", 3000)
    assert_same_fit(fs.LocalPolynomial(0.01, 2), clusters(np.random.default_rng(1), N, 4, 1e-6), Y)


@pytest.mark.parametrize("criterion", ["aicc", "loocv", "gcv", "cp"])
@pytest.mark.parametrize("case", ["plain", "weights", "tails", "outlier", "no noise"])
@pytest.mark.filterwarnings("ignore:the best")
def test_scores_of_a_grid(criterion, case):
    x = {"tails": NOISE[::-1] / 4, "outlier": np.append(X[1:], 1e9)}.get(case, X)
    y = np.sin(9 * x) + (1e-5 if case == "no noise" else 1) * NOISE
    w = WEIGHTS if case == "weights" else None
    *columns, weights = lazy(x, y, w)
    for smoother, grid in (SMOOTHERS[0], np.geomspace(1e-3, 0.3, 9)), (SMOOTHERS[1], [3, 40, 9000]):
        found = smoother.select(*columns, grid, criterion=criterion, weights=weights)
        expected = smoother.select(x, y, grid, criterion=criterion, weights=w)
        assert found.best == expected.best
        assert found.scores == pytest.approx(expected.scores, rel=1e-7, abs=0)
        assert found.df == pytest.approx(expected.df, rel=1e-7)


@pytest.mark.parametrize("design", ["uniform", "normal", "ties"])
def test_a_search_is_as_in_memory(design):
    x = DESIGNS[design](np.random.default_rng(1), N)
    y = np.sin(9 * x / np.ptp(x)) + NOISE
    x, y = np.append(x, x[:99]), np.append(y, y[:99])
    for smoother in fs.LocalPolynomial(), fs.Regressogram():
        found = smoother.select(*lazy(x, y), criterion="aicc")
        expected = smoother.select(x, y, criterion="aicc")
        assert found.scores.min() == pytest.approx(expected.scores.min(), abs=1e-6)
    assert fs.Regressogram().fit(*lazy(x, y)).smoother == fs.Regressogram().fit(x, y).smoother
    assert fs.select_bandwidth(*lazy(x, y)) == pytest.approx(fs.select_bandwidth(x, y), rel=1e-6)
    np.testing.assert_allclose(fs.loclin(*lazy(x, y)), fs.loclin(x, y), 0, 1e-7)


def test_choosing_by_degrees_of_freedom():
    chosen = fs.LocalPolynomial().select(*lazy(X, Y), df=12)
    assert chosen.smoother.fit(X, Y).df == pytest.approx(12)


@pytest.mark.parametrize("case", ["uneven chunks", "bursts far apart", "a fast curve"])
def test_a_search_goes_as_low_as_the_data_needs(case):
    x, sizes = X, ((N // 4,) * 4,)
    if case == "uneven chunks":
        x, sizes = np.append(X[200:], 1 + 1e4 * X[:200]), ((N - 200, *[10] * 20),)
    x = x + 1e5 * (np.arange(N) % 2) if case == "bursts far apart" else x
    y = np.sin((3000 if case == "a fast curve" else 30) * x) + NOISE / 3
    found = fs.select_bandwidth(da.from_array(x, sizes), da.from_array(y, sizes), criterion="aicc")
    assert found == pytest.approx(fs.select_bandwidth(x, y, criterion="aicc"), rel=0.01)


def test_a_search_says_when_the_best_is_out_of_reach(monkeypatch):
    monkeypatch.setattr(source, "MOST_RAW_ROWS", 20_000)
    monkeypatch.setattr(source, "_MOST_LEAVES", 2000)
    with pytest.warns(UserWarning, match="smaller than Dask arrays allow") as caught:
        fs.select_bandwidth(*lazy(X, np.sin(3000 * X)), criterion="aicc")
    assert caught[0].filename == __file__


def test_the_sample_follows_the_rows_and_not_the_chunks():
    x = da.arange(300_000.0, chunks=((270_000, *[1000] * 30),))
    assert np.median(Chunks(x, x, None).sample.x) == pytest.approx(150_000, rel=0.02)


@pytest.mark.parametrize("dtype", ["datetime64[us]", "timestamp[us][pyarrow]"])
def test_missing_dates_in_a_frame(dtype):
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=9), "y": Y[:9]})
    frame.loc[:3, "day"] = pd.NaT  # all of one partition, and some of another
    table = dd.from_pandas(frame.astype({"day": dtype}), 3).to_dask_array()
    expected = fs.loclin(frame.day, frame.y, "2D")
    np.testing.assert_allclose(fs.loclin(table[:, 0], table[:, 1], "2D"), expected)


def test_pandas_beside_dask():
    frame, [y] = pd.DataFrame({"x": (X * 1000).astype(int), "w": WEIGHTS}), lazy(Y)
    assert fs.gcv(frame[["x"]], y, 70) == pytest.approx(fs.gcv(frame.x, Y, 70))
    with pytest.raises(ValueError, match="same index"):
        fs.loclin(frame.x, y, 70, weights=frame.w[::-1])
    with pytest.raises(TypeError, match="tz_convert"):
        fs.loclin(pd.date_range("2020", periods=N, tz="UTC"), y, "7D")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fs.locpoly(x, x, deriv=2), "deriv"),
        (lambda x: fs.loclin(x, x, at=x[:5]), "compute"),
        (lambda x: fs.loclin(x, x, weights=2.0), "weights must have one value"),
        (lambda x: fs.select_bandwidth(x, x, [-1, 1]), "grid"),
        (lambda x: fs.LocalPolynomial().select(x, x, df=-1), "df"),
    ],
)
def test_a_mistake_costs_no_pass(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(UNREAD)


def test_rows_come_back_lazy_and_the_rest_plain():
    x = da.from_array(X, ((100, 0, N - 5100, 5000),))
    y = da.from_array(Y, 7000)
    for values, expected in [
        (fs.loclin(x, y, 0.02), fs.loclin(X, Y, 0.02)),
        (fs.nadaraya_watson(x, Y.tolist(), 0.02, at=x), fs.nadaraya_watson(X, Y, 0.02)),
        (fs.locpoly(x[:, None], y, 0.02, deriv=1), fs.locpoly(X, Y, 0.02, deriv=1)),
        (fs.leverage(x, 0.02, weights=WEIGHTS), fs.leverage(X, 0.02, weights=WEIGHTS)),
        (fs.regressogram(X, Y, 9, weights=x), fs.regressogram(X, Y, 9, weights=X)),
    ]:
        assert (type(values), values.chunks, values.dtype) == (da.Array, x.chunks, np.float64)
        np.testing.assert_allclose(values.compute(), expected, 1e-9, 1e-9)
    assert fs.loclin(x, y[:, None], 0.02).shape == (N, 1)
    assert type(fs.loclin(x, y, 0.02, at=[0.5])) is np.ndarray
    assert fs.loclin(x, y, 0.02, at=[]).shape == (0,)
    for value in fs.loclin(x, y, 0.02, at=0.5), fs.loocv(x, y, 0.02), fs.gcv(x, y, 0.02):
        assert type(value) is float


def test_a_fit_shows_its_bins_and_can_be_refitted_and_pickled():
    held, fit = fs.Regressogram(9).fit(X, Y), fs.Regressogram(9).fit(*lazy(X, Y))
    assert (fit.edges.tolist(), fit.counts.tolist()) == (held.edges.tolist(), held.counts.tolist())
    assert fit.means == pytest.approx(held.means, abs=1e-12)
    other = pickle.loads(pickle.dumps(fit.refit(SMOOTHERS[0])))
    assert repr(other) == repr(held.refit(SMOOTHERS[0]))
    assert other.predict(0.5) == pytest.approx(fs.loclin(X, Y, 0.02, at=0.5), abs=1e-9)


DATES = np.datetime64("2020-01-01") + (X * 1e15).astype("m8[ns]")
HELD_AS = {
    "float32": (X.astype("f4"), Y.astype("f4"), 0.02),
    "integers": ((X * 1000).astype(int), Y > 0, 20),
    "huge integers": (2**60 + (X * 1000).astype(int), Y, 20),
    "big-endian": (X.astype(">f8"), Y, 0.02),
    "masked": (np.ma.masked_less(X, 0.1), np.ma.masked_greater(Y, 2), 0.02),
    "dates": (np.where(NOISE > 2, np.datetime64("NaT", "ns"), DATES), Y, "5h"),
}


@pytest.mark.parametrize("kind", HELD_AS)
def test_other_dtypes(kind):
    x, y, h = HELD_AS[kind]
    for options in {}, {"deriv": 1}, {"at": x[:20]}:
        expected = fs.locpoly(x, y, h, **options)
        found = fs.locpoly(*lazy(x, y), h, **options)
        np.testing.assert_allclose(found, expected, 0, 1e-9 * np.nanmax(abs(expected)))
    np.testing.assert_allclose(fs.leverage(*lazy(x), h), fs.leverage(x, h), 1e-9)
    np.testing.assert_allclose(fs.regressogram(*lazy(x, y), 9), fs.regressogram(x, y, 9), 0, 1e-9)
    assert isinstance(fs.select_bandwidth(*lazy(x, y)), type(fs.select_bandwidth(x, y)))


def test_chunks_of_unknown_size(tmp_path):
    dd.from_pandas(pd.DataFrame({"x": X, "y": Y}), 4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame = frame[frame.y > 0]
    x, y = frame.x.to_dask_array(), frame.y.to_dask_array()
    np.testing.assert_allclose(fs.loclin(x, y, 0.02).compute(), fs.loclin(X[Y > 0], Y[Y > 0], 0.02))
    table = frame.to_dask_array()
    assert fs.gcv(table[:, 0], table[:, 1], 0.02) == pytest.approx(fs.gcv(x, Y[Y > 0], 0.02))
    with pytest.raises(ValueError, match="one value for each"):
        fs.loclin(x, y[y > 1], 0.02)


def test_unknown_chunks_that_differ_are_paired_by_position():
    x, y = (column[column > -99] for column in (da.from_array(X, N // 2), da.from_array(Y, N - 5)))
    np.testing.assert_allclose(fs.loclin(x, y, 0.02).compute(), fs.loclin(X, Y, 0.02), 0, 1e-9)
    assert np.isnan(x.size)


def _unreadable(block):
    raise AssertionError("a chunk was loaded")


UNREAD = da.zeros(100, chunks=10).map_blocks(_unreadable, meta=np.empty(0))
REFUSED = {
    "knn": lambda x: fs.knn(x, x, 3),
    "lowess": lambda x: fs.lowess(x, x),
    "spline": lambda x: fs.Spline().select(x, x),
    "kernel": lambda x: fs.loocv(x, x, 1, kernel="tricube"),
    "min_neighbors": lambda x: fs.LocalPolynomial(1, min_neighbors=2).fit(x, x),
    "bridge_gaps": lambda x: fs.LocalPolynomial(1, bridge_gaps=True).fit(x, x),
    "folds": lambda x: fs.LocalPolynomial().select(x, x, folds=np.arange(100) % 2),
    "lazy folds": lambda x: fs.LocalPolynomial().select(X[:100], Y[:100], folds=x),
    "two columns": lambda x: fs.loclin(x.reshape(50, 2), x[:50], 1),
    "two series": lambda x: fs.loclin(x[:50], x.reshape(50, 2), 1),
    "lazy points": lambda x: fs.loclin(X, Y, 1, at=x),
    "lazy h": lambda x: fs.loclin(X, Y, x.std()),
    "lazy bins": lambda x: fs.regressogram(X, Y, x[:20]),
    "reference": lambda x: fs.reference.loclin(x, x, 1),
    "series": lambda x: fs.loclin(dd.from_dask_array(x), x, 1),
    "xarray": lambda x: fs.loclin(xr.DataArray(x), xr.DataArray(x), 1),
    "scikit-learn": lambda x: LocalPolynomialRegressor(1).fit(x[:, None], Y[:100]),
    "scikit-learn's y": lambda x: LocalPolynomialRegressor(1).fit(X[:100, None], x),
}


@pytest.mark.parametrize("case", REFUSED)
def test_anything_else_is_refused_before_a_chunk_is_loaded(case):
    with pytest.raises((TypeError, ValueError), match=r"\.compute\(\)"):
        REFUSED[case](UNREAD)


@pytest.mark.parametrize("method", ["se", "interval", "plot", "matrix"])
def test_what_a_fit_cannot_do_says_so(method):
    with pytest.raises(TypeError, match=rf"{method} cannot .*\.compute\(\)"):
        getattr(SMOOTHERS[0].fit(*lazy(X, Y)), method)()


@pytest.mark.parametrize(
    ("x", "y", "w", "message"),
    [
        (np.append(X[1:], np.inf), Y, None, "chunks, x must be finite"),
        (X, Y, -WEIGHTS, "weights must be 0 or more"),
        (X, Y, np.repeat([1e-80, 1e80], N // 2), "within a factor"),
        (X, Y[1:], None, "one value for each"),
        (X, Y * np.nan, None, "leave a row to fit"),
        (X, Y * 1j, None, "real numbers"),
    ],
)
def test_bad_data_is_named(x, y, w, message):
    *columns, weights = lazy(x, y, w, count=2)
    with pytest.raises((TypeError, ValueError), match=message):
        fs.loclin(*columns, 0.02, weights=weights)


def test_limits_are_stated(monkeypatch):
    monkeypatch.setattr(source, "MOST_RAW_ROWS", 1000)
    with pytest.raises(ValueError, match="at most 1,000 rows"):
        fs.loclin(*lazy(X, Y), 1e-7)
    with pytest.raises(ValueError, match="at most 4,194,304 on Dask"):
        fs.regressogram(*lazy(X, Y), 10**7)


def test_a_grid_and_a_curve_take_two_passes_each(results):
    h = fs.select_bandwidth(*lazy(X, Y), np.geomspace(0.003, 0.1, 50), criterion="gcv")
    assert len(results) == 2
    fs.loclin(*lazy(X, Y), h, at=np.linspace(0, 1, 1000))
    assert len(results) == 4


def test_a_search_among_clusters_takes_few_passes_and_scores_exactly(results):
    x = clusters(np.random.default_rng(1), 10 * N, 6, 1e-3)
    y = np.sin(9 * x) + np.random.default_rng(2).normal(size=len(x))
    found = fs.select_bandwidth(*lazy(x, y), criterion="aicc")
    assert len(results) <= 5
    expected = fs.select_bandwidth(x, y, found.grid, criterion="aicc")
    assert found.scores == pytest.approx(expected.scores, rel=0, abs=1e-7)


def test_a_tail_whose_windows_hold_every_row_brings_back_few_of_them(results):
    x = da.random.default_rng(0).standard_normal(2_000_000, chunks=250_000)
    at = np.linspace(-8, 8, 33)
    assert fs.loclin(x, 2 * x, 1.0, at=at) == pytest.approx(2 * at, abs=1e-8)
    [summary] = results[-1]
    assert len(summary.raw.x) + len(summary.records) // LEAF_SIZE < 30_000


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_memmap_is_not_copied(tmp_path, mode):
    n = 2_000_000
    np.random.default_rng(0).random((3, n)).tofile(tmp_path / "rows")
    x, y, w = np.memmap(tmp_path / "rows", np.float64, mode, shape=(3, n))
    calls = (
        lambda *rows: fs.loclin(*rows[:2], 0.01, weights=rows[2], at=0.5),
        lambda *rows: fs.loocv(*rows[:2], 0.01, weights=rows[2]),
    )
    for call in calls:
        expected = call(*map(np.array, (x, y, w)))
        tracemalloc.start()
        found, peak = call(x, y, w), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert found == expected
        assert peak < x.nbytes / 2


def test_dates_as_text():
    days = np.datetime64("2020-01-01") + (1000 * X[:3000]).astype("m8[D]")
    text, y = days.astype(str).astype(object), Y[:3000]
    expected = fs.loclin(days, y, "9D")
    np.testing.assert_allclose(fs.loclin(*lazy(text, y), "9D"), expected, atol=1e-8)
    np.testing.assert_allclose(fs.loclin(text, *lazy(y), "9D"), expected, atol=1e-8)
