"""Dates and durations as x."""

import datetime
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates

import fastsmooth as fs

RNG = np.random.default_rng(0)
DAYS = RNG.choice(400, 90, replace=False)
Y = np.sin(DAYS / 30) + RNG.normal(0, 0.2, 90)
DATES = np.datetime64("2021-01-01") + DAYS.astype("m8[D]")
INDEX = pd.DatetimeIndex(DATES)
ZONED = INDEX.tz_localize("UTC").tz_convert("America/New_York")
DAY = datetime.timedelta(1)

FORMS = {
    **{unit: DATES.astype(f"M8[{unit}]") for unit in ("D", "6h", "s", "ns")},
    "big-endian": DATES.astype(">M8[ms]"),
    "dates": DATES.tolist(),
    "datetimes": [*INDEX.to_pydatetime()],
    "zoned datetimes": [*ZONED.to_pydatetime()],
    "timestamps": [*ZONED],
    "index": INDEX,
    "zoned series": pd.Series(ZONED),
    "zoned frame": pd.DataFrame({"t": ZONED}),
    "polars dates": pl.Series(DATES),
    "zoned polars": pl.Series(DATES.astype("M8[ms]")).dt.replace_time_zone("Asia/Tokyo"),
    "periods": INDEX.to_period("D"),
    "a frame of periods": pd.DataFrame({"t": INDEX.to_period("h")}),
    "a list of periods": [*INDEX.to_period("D")],
    "text": DATES.astype(str),
    "pandas text": pd.Series(INDEX.strftime("%Y-%m-%d %H:%M:%S")),
    "polars text": pl.Series(DATES.astype(str)),
    "zoned text": [date.isoformat() for date in ZONED],
    "durations": DATES - DATES[0],
    "polars durations": pl.Series((DATES - DATES[0]).astype("m8[us]")),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_fit_in_days(form):
    x = FORMS[form]
    assert fs.loclin(x, Y, "7D") == pytest.approx(fs.loclin(DAYS, Y, 7))
    slopes = fs.locpoly(DAYS, Y, 20, degree=2, deriv=2)[:3] / 86400**2
    for module in fs, fs.reference:
        found = module.locpoly(x, Y, 20 * DAY, degree=2, deriv=2, at=x[:3])
        assert found == pytest.approx(slopes, rel=1e-6, abs=0)
    for function, value in (fs.knn, 5), (fs.lowess, 0.3), (fs.spline, 4), (fs.regressogram, 7):
        assert function(x, Y, value) == pytest.approx(function(DAYS, Y, value))


@pytest.mark.parametrize(
    ("h", "days"),
    [
        *[(h, 14) for h in ("2 weeks", "2W-MON", "P2W", pd.offsets.Week(2))],
        *[(h, 7) for h in ("1 Week", "W", pd.Timedelta("7D").isoformat())],
        *[(h, 3) for h in (pd.offsets.Day(3), pd.DateOffset(months=0, days=3), "P2DT23H60M")],
    ],
)
def test_days_and_weeks_in_any_form(h, days):
    assert fs.LocalPolynomial(h).h == days * DAY
    assert fs.select_bandwidth(DATES, Y, [h]) == days * DAY


@pytest.mark.parametrize(
    ("h", "instead"),
    [
        *[(text, "91D") for text in ("3MS", "3ME", "3M", "3mo", "3 months", "1QS", "3Ms")],
        *[(text, "365D") for text in ("1Y", "YS", "1 year", "P1Y", "4QS-OCT")],
        (np.timedelta64(3, "M"), "91D"),
        (pd.offsets.MonthBegin(3), "91D"),
        (pd.offsets.YearEnd(), "365D"),
        (pd.DateOffset(months=1), "30D"),
        *[(week, "7D") for week in (pd.offsets.BusinessDay(5), "5B")],
        (pd.offsets.BusinessHour(3), "1D"),
    ],
)
def test_a_length_that_varies_is_refused_with_a_fixed_one(h, instead):
    with pytest.raises(ValueError, match=f'varies with the calendar; try "{instead}"'):
        fs.loclin(DATES, Y, h)
    with pytest.raises(ValueError, match="varies with the calendar"):
        fs.select_bandwidth(DATES, Y, ["1D", h])


@pytest.mark.parametrize(
    "h",
    [
        *("36h", "1.5 days", "2160min", "2160m", "1d12h", "36:00:00", "129600000ms", "36 Hours"),
        *(1.5 * DAY, np.timedelta64(36, "h"), pd.Timedelta("36h")),
        *(str(1.5 * DAY), str(pd.Timedelta("36h"))),
        *(pd.offsets.Hour(36), pd.DateOffset(days=1, hours=12)),
    ],
)
def test_any_form_of_duration(h):
    assert fs.LocalPolynomial(h).h == 1.5 * DAY
    assert fs.loocv(DATES, Y, h) == pytest.approx(fs.loocv(DAYS, Y, 1.5))


@pytest.mark.parametrize(
    "form", [np.asarray, pd.Series, pl.Series, lambda x: [*pd.Series(x)], lambda x: x.astype(str)]
)
def test_nanoseconds_count(form):
    x = form(np.datetime64("2024-05-06T07:08:09.123456789") + DAYS.astype("m8[ns]"))
    assert fs.loclin(x, Y, "7ns") == pytest.approx(fs.loclin(DAYS, Y, 7), abs=1e-9)
    h = fs.select_bandwidth(x, Y)
    assert h.best == np.timedelta64(round(fs.select_bandwidth(DAYS, Y)), "ns")
    assert np.array_equal(fs.loclin(x, Y, h), fs.loclin(x, Y, h.best))


def test_points_may_be_in_other_units_and_missing():
    expected, noon = fs.loclin(DAYS, Y, 7, at=[31.5, None]), "2021-02-01T12"
    for x in FORMS["D"], FORMS["ns"]:
        for at in np.array([noon, "NaT"], "M8[m]"), [pd.Timestamp(noon), pd.NaT]:
            assert fs.loclin(x, Y, "7D", at=at) == pytest.approx(expected, nan_ok=True)
        assert fs.loclin(x, Y, "7D", at=noon) == pytest.approx(expected[0])
        assert fs.loclin(x, Y, "7D", at=[]).shape == (0,)


def test_a_missing_date_and_one_centuries_away():
    x = np.append(np.array(["NaT", "1700"], "M8[ns]"), FORMS["ns"][2:])
    expected = [np.nan, Y[1], *fs.loclin(DAYS[2:], Y[2:], 7)]
    for form in x, pd.Series(x), pl.Series(x), np.ma.array(x, mask=np.isnat(x)), [*pd.Series(x)]:
        assert fs.loclin(form, Y, "7D") == pytest.approx(expected, nan_ok=True)


def test_text_and_periods_may_have_holes():
    expected, text = [np.nan, *fs.loclin(DAYS[1:], Y[1:], 7)], DATES[1:].astype(str).tolist()
    periods = pd.PeriodIndex([None, *text], freq="D")
    for x in [None, *text], ["", *text], pd.Series([np.nan, *text]), periods:
        assert fs.loclin(x, Y, "7D") == pytest.approx(expected, nan_ok=True)


def test_a_month_stands_for_its_start():
    months = pd.period_range("2020-01", periods=90, freq="M")
    expected = fs.loclin(months.to_timestamp(), Y, "60D")
    for x in months, months.astype(str):
        assert fs.loclin(x, Y, "60D") == pytest.approx(expected)
        assert fs.loclin(x, Y, "60D", at=x[7]) == pytest.approx(expected[7])


def test_a_chosen_bandwidth_is_a_duration():
    fit, in_days = (fs.LocalPolynomial().fit(x, Y) for x in (ZONED, DAYS))
    assert fit.smoother.h / DAY == pytest.approx(in_days.smoother.h)
    assert np.array_equal(fit.smoother.fit(ZONED, Y).fitted, fit.fitted)
    assert fit.se(deriv=1) * 86400 == pytest.approx(in_days.se(deriv=1), rel=1e-5)
    h = pickle.loads(pickle.dumps(fs.select_bandwidth(DATES, Y, ["1D", "2W", 90 * DAY])))
    assert h == h.best == h.smoother.h == 14 * DAY
    assert np.array_equal(h.grid, np.array([1, 14, 90], "m8[D]"))
    with pytest.warns(UserWarning, match="largest of the grid, 2 days"):
        fs.select_bandwidth(DATES, Y, pd.to_timedelta([1, 2], "D"))


def test_edges_and_knots_are_dates():
    places = np.datetime64("2021-01-01") + np.array([0, 100, 250, 400], "m8[D]")
    expected = fs.regressogram(DAYS, Y, [0.0, 100, 250, 400])
    for given in places, places.tolist(), pd.DatetimeIndex(places):
        fit = fs.Regressogram(given).fit(INDEX, Y)
        assert np.array_equal(fit.edges, places)
        assert fit.fitted == pytest.approx(expected)
    fit = fs.Regressogram([-np.inf, *places[1:3], np.inf]).fit(INDEX, Y)
    assert fit.fitted == pytest.approx(expected)
    assert np.isnat(fit.edges).tolist() == [True, False, False, True]
    assert np.array_equal(fs.Spline(places[1:3]).fit(DATES, Y).knots, places[1:3])


def test_a_date_among_several_columns():
    other = RNG.random(90)
    frame, numbers = pd.DataFrame({"t": ZONED, "u": other}), np.column_stack([DAYS, other])
    slopes = fs.locpoly(frame, Y, ["20D", 0.4], deriv=1, at=[ZONED[0], other[0]])
    assert slopes * [86400, 1] == pytest.approx(fs.locpoly(numbers, Y, [20, 0.4], deriv=1)[0])
    h = fs.select_bandwidth(frame, Y)
    assert [h[0] / DAY, h[1]] == pytest.approx(fs.select_bandwidth(numbers, Y).best, rel=1e-6)
    assert fs.loclin(frame, Y, h) == pytest.approx(h.smoother.fit(frame, Y).fitted)
    assert fs.regressogram(frame, Y, 3) == pytest.approx(fs.regressogram(numbers, Y, 3))
    with pytest.raises(TypeError, match="holds times"):
        fs.knn(frame, Y, 3)


def test_plots_show_dates():
    plt.switch_backend("agg")
    ax = fs.LocalPolynomial().fit(pd.Series(ZONED, name="when"), Y).plot()
    ends = dates.num2date(ax.lines[0].get_xdata()[[0, -1]])
    assert ends == [ZONED.min(), ZONED.max()]
    assert ax.get_xlabel() == "when"
    assert "Jul" in [label.get_text() for label in ax.get_xticklabels()]
    for x, label in (
        (DATES[0] + DAYS.astype("m8[ns]"), "nanoseconds after"),
        (FORMS["durations"], "days"),
    ):
        ax = fs.Spline(3).fit(x, Y).plot()
        assert label in ax.get_xlabel()
        assert np.ptp(ax.lines[0].get_xdata()) == np.ptp(DAYS)
    assert fs.select_bandwidth(DATES, Y).plot().get_xlabel() == "h (days)"
    plt.close("all")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"h": 7}, TypeError, "h needs a unit"),
        ({"h": "7"}, TypeError, "duration such as"),
        *[({"h": text}, TypeError, "duration such as") for text in ("soon", "P", "1,5D")],
        ({"at": "2021-02-01T12:00+01:00"}, TypeError, "got dates with a time zone"),
        ({"h": "1M"}, ValueError, "weeks to nanoseconds"),
        ({"h": -DAY}, ValueError, "positive duration"),
        ({"h": np.timedelta64("NaT", "s")}, ValueError, "positive duration"),
        ({"x": DAYS}, TypeError, "h must be a number, as x holds numbers"),
        ({"at": [3]}, TypeError, "at must hold dates"),
        ({"x": ["2021-01-01", "now"] * 45}, ValueError, "x must hold dates.* 'now' at position 1"),
        ({"x": ["2021-01-01", "2021-02-30"] * 45}, ValueError, "'2021-02-30' at position 1"),
        ({"x": ["2021", "2022"] * 45}, TypeError, "x must hold real numbers, got text"),
        ({"h": "-3D"}, ValueError, "positive duration"),
        ({"at": ["noon"]}, ValueError, "at must hold dates"),
        ({"at": ZONED}, TypeError, "without a time zone, as x does, got dates with a"),
        ({"x": [INDEX[0], *ZONED[1:]]}, TypeError, "one kind of time"),
        ({"x": [3, *INDEX[1:]]}, TypeError, "one kind of time"),
    ],
)
def test_a_mistake_is_named(change, error, message):
    with pytest.raises(error, match=message):
        fs.loclin(**{"x": DATES, "y": Y, "h": DAY, **change})


@pytest.mark.parametrize("form", [str, np.datetime64, pd.Timestamp])
def test_a_far_date_beside_nanoseconds_does_not_wrap_round(form):
    x = [*map(form, ["2024-01-01T00:00:00.0000001", "2024-06-01", "9999-12-31"])]
    edges = fs.Regressogram(1).fit(x, [1, 2, 3]).edges
    assert [*edges.astype("M8[Y]").astype(str)] == ["2024", "9999"]
    assert np.isnan(fs.loclin(DATES, Y, "9D", at=[x[0], form("2605-12-25")])[1])
