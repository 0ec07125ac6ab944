"""Units are converted or refused, in tables and in memory, and outlast saving."""

import datetime as dt
import json

import astropy.units as au
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import QTable, Table
from astropy.time import Time
from astropy.utils.masked import Masked
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import fitkit
from fitkit import FitError
from fitkit.data.arrays import from_arrays, predictors_like
from fitkit.data.saving import data_from_json, data_to_json
from fitkit.data.units import converted, step
from fitkit.readers.source import Source, load_predictors
from fitkit.runs.predicting import predict_table

pu = pint.UnitRegistry()
X, Y = np.array([1.0, 2, 3, 4]), np.array([3.1, 4.9, 7.2, 8.8])
LINE = np.poly1d(np.polyfit(X, Y, 1))
libraries = pytest.mark.parametrize("u", [pu, au], ids=["pint", "astropy"])


def sigmas(data):
    return pytest.approx((1 / data.root_weights).tolist())


def table(y_name, sigma_name, y_unit="", sigma_unit=""):
    return f"t,{y_name},{sigma_name}\n1,20{y_unit},5{sigma_unit}\n2,-40{y_unit},10{sigma_unit}\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (table("m", "sd", "", "%"), [1, 4]),
        (table("m", "sd", " g", " %"), [1, 4]),
        (table("m (g)", "CV (%)"), [1, 4]),
        (table("m", "RSD%"), [1, 4]),
        (table("m", "err_pct"), [1, 4]),
        (table("m", "sd", "%", "%"), [5, 10]),
        (table("Yield (wt%)", "SD (%)"), [5, 10]),
        (table("m", "sd", " g", " mg"), [0.005, 0.01]),
        (table("m (g)", "sd [mg]"), [0.005, 0.01]),
        (table("m / g", "sd / kg"), [5000, 10000]),
        (table("m (g)", "sd", "", " mg"), [0.005, 0.01]),
        (table("m（g）", "sd（mg）"), [0.005, 0.01]),
        (table("Stress (MPa)", "SD (kPa)"), [0.005, 0.01]),
        (table("P (MW)", "SD (MW)"), [5, 10]),
        (table("U (V)", "noise (rms)"), [5, 10]),
        (table("R (MOhm)", "sd (kOhm)"), [0.005, 0.01]),
        (table("U (mVolt)", "sd (MVolt)"), [5e9, 1e10]),
        (table("P (MWatts)", "sd (Kilowatts)"), [0.005, 0.01]),
        (table("t (Hours)", "sd (Min)"), [5 / 60, 10 / 60]),
        (table("m (Kg)", "sd (g)"), [0.005, 0.01]),
        (table("q (mL/kg.min)", "sd (mL/kg/h)"), [5 / 60, 10 / 60]),
        (table("c (kJ/(mol·K))", "sd (J/mol K)"), [0.005, 0.01]),
        (table("auc (µg/mL*h)", "sd (ng/mL*h)"), [0.005, 0.01]),
        (table("cap (F)", "sd (mF)"), [0.005, 0.01]),
        (table("q", "sd", " mC", " C"), [5000, 10000]),
        (table("mass_g", "sd_mg"), [0.005, 0.01]),
        (table("c_mg_L", "sd_ug_per_L"), [0.005, 0.01]),
        (table("c (mmol L⁻¹)", "sd (µM)"), [0.005, 0.01]),
        (table("a (m/s2)", "sd (cm/s²)"), [0.05, 0.1]),
        (table("T (°C)", "sd (K)"), [5, 10]),
        (table("T (C)", "sd (mK)"), [0.005, 0.01]),
        (table("T (°C)", "sd (°F)"), [25 / 9, 50 / 9]),
        (table("P (dBm)", "sd (dB)"), [5, 10]),
        ("t,m,sd\ns,g,mg\n1,20,5\n2,40,10\n", [0.005, 0.01]),
        (table("m (g)", "sd (n = 3)"), [5, 10]),
        (table("m (mean)", "m (SD)"), [5, 10]),
        (table("m (g)", "m (σ)"), [5, 10]),
        (table("m (g)", "error (68% level)"), [5, 10]),
        (table("m (g)", "sd (9**9**9**9)"), [5, 10]),
    ],
)
def test_a_sigma_in_a_table_is_put_in_the_unit_of_y(read, content, expected):
    [(_, data)] = read(content, x=1, y=2, sigma=3).curves
    assert sigmas(data) == expected


@pytest.mark.parametrize(
    ("content", "y"),
    [
        (table("m", "sd", " g", " mL"), 2),
        (table("m (g)", "sd (mL)"), 2),
        (table("MASS (G)", "SD (MG)"), 2),
        (table("Mass (G)", "Sd (Mg)"), 2),
        (table("MASS (MG)", "SD (UG)"), 2),
        (table("n (cells/mL)", "sd (cells/L)"), 2),
        (table("f (Hz)", "sd (rpm)"), 2),
        (table("e (kJ)", "sd (Cal)"), 2),
        (table("e (kcal)", "sd (Calories)"), 2),
        (table("f (MHz)", "sd (KHz)"), 2),
        (table("r (MOHM)", "sd (Ohm)"), 2),
        (table("q (mL/kg.min)", "sd (mL/kg.h)"), 2),
        (table("q (mL/kg.min)", "sd (mL.min/kg)"), 2),
        (table("q (C)", "sd (F)"), 2),
        (table("Recovery (%)", "RSD (%)"), 2),
        (table("m", "sd", "", "%"), "abs(m)"),
        (table("m", "sd", " g", " mg"), "m - 1"),
    ],
)
def test_a_doubtful_sigma_is_refused_and_an_expression_settles_it(read, content, y):
    with pytest.raises(FitError, match="`sigma`"):
        read(content, x=1, y=y, sigma=3)
    assert sigmas(read(content, x=1, y=y, sigma="column3 * 1").curves[0][1]) == [5, 10]


@pytest.mark.parametrize(("sigma", "expected"), [("5%", [1, 2]), ("50 mg", [0.05] * 2), ("1e-2", [0.01] * 2)])
def test_a_constant_sigma_may_have_a_unit(read, sigma, expected):
    assert sigmas(read(table("m (g)", "sd"), x=1, y=2, sigma=sigma).curves[0][1]) == expected


def test_replicates_and_cells_are_brought_to_one_unit(read, points):
    content = "t,a (g),b (mg),sd (mg)\n1,2,2100,5\n2,4,3900,5\n"
    loaded = read(content, x=1, y=[2, 3], sigma=4, stack=True)
    assert loaded.curves[0][1].y.tolist() == pytest.approx([2, 4, 2.1, 3.9])
    assert sigmas(loaded.curves[0][1]) == [0.005] * 4 and "converted from mg to g" in loaded.summary
    assert points("t,v (A),v (C),v (F)\n1,2,3,4\n2,5,6,7\n", y="*", stack=True)[1] == [2, 5, 3, 6, 4, 7]
    doses = points("dose,v\n500 nM,1\n1 µM,2\n10 µM,3\n1 mM,4\n", x=1, y=2)[0]
    assert doses == [0.5, 1, 10, 1000]
    assert sigmas(read(content, x=1, y=[2, 3], sigma=0.5, stack=True).curves[0][1]) == [0.5] * 4


def test_an_amount_in_where_is_converted(points):
    content = "m (g),v\n0.3,1\n0.7,2\n600,3\n"
    assert points(content, where='m >= "700 mg"')[1] == [2, 3]
    with pytest.raises(FitError, match="plain number"):
        points(content, where='m > "5 mL"')


def predicted_x(read, fitted, new, options=None, **new_options):
    [(_, data)] = read(fitted, **({"x": 1, "y": 2} | (options or {}))).curves
    like = data_from_json(json.loads(json.dumps(data_to_json(data))))
    return load_predictors(Source(path="new", **new_options), ".", like, new.encode())[0][0].tolist()


GRAMS, HEADED = "m,v\n1 g,3\n2 g,5\n", "Mass (g),v\n1,3\n2,5\n"
COMMAS, DAY_FIRST = "m;v\n1,5;3\n2,25;5\n", "d,v\n01/02/2024,3\n20/02/2024,5\n"


@pytest.mark.parametrize(
    ("fitted", "options", "new", "expected"),
    [
        (GRAMS, {}, "m\n500 mg\n", [0.5]),
        (GRAMS, {}, "m\n500 mg\n2 kg\n", [0.5, 2000]),
        (GRAMS, {}, "m\n7\n", [7]),
        (GRAMS, {}, "m,note\n500 mg,a\n2 kg,b\n", [0.5, 2000]),
        (GRAMS, {}, "note,m\na,500 mg\nb,2 kg\n", [0.5, 2000]),
        (GRAMS, {}, "id,m\n1,500 mg\n2,600 mg\n", [0.5, 0.6]),
        (GRAMS, {}, "m;note\n500 mg;a\n2 kg;b\n", [0.5, 2000]),
        (GRAMS, {}, "m\tnote\n500 mg\ta\n2 kg\tb\n", [0.5, 2000]),
        ("m;v\n1,5 g;3\n2,5 g;5\n", {}, "m\n1,5 kg\n2,5 kg\n", [1500, 2500]),
        (GRAMS, {}, "m plate\n1 A\n2 B\n", [1, 2]),
        (GRAMS, {}, "m (kg)\n2\n", [2000]),
        (GRAMS, {"x": "log10(m)"}, "m\n100 mg\n", [-1]),
        (HEADED, {}, "Mass (mg)\n500\n", [0.5]),
        (HEADED, {}, "Mass\n500 mg\n", [0.5]),
        (HEADED, {"x": "mass"}, "Mass (mg)\n500\n", [0.5]),
        ("T (°C),v\n1,3\n2,5\n", {}, "T (K)\n300\n", [26.85]),
        ("t,v\n0:30,3\n1:30,5\n", {"clock": "m:s"}, "t\n12:30\n", [750]),
        ("t,v\n0:30.5,3\n1:30.0,5\n", {}, "t\n12:30\n", [750]),
        ("t,v\n0:00:30,3\n0:01:30,5\n", {}, "t\n2 min\n", [120]),
        ("t (min),v\n1,3\n2,5\n", {}, "t\n0:01:30\n", [1.5]),
        (COMMAS, {}, "m\n1,500\n2,250\n", [1.5, 2.25]),
        (COMMAS, {}, "m\n1,5\n", [1.5]),
        (COMMAS, {}, "m\n0.5\n", [0.5]),
        ("m;v\n1.000;3\n2.000;5\n", {"decimal": ","}, "m\n1.500\n", [1500]),
        ("m;v\n1.000;3\n2.000;5\n", {"decimal": "."}, "m;a\n1.500;1\n", [1.5]),
        (DAY_FIRST, {}, "d\n03/02/2024\n", [2]),
        (DAY_FIRST, {}, "d\n02/14/2024\n", [13]),
        (HEADED, {"missing_values": -999}, "Mass (g)\n-999\n1\n", [np.nan, 1]),
    ],
)
def test_new_predictors_are_read_as_the_fitted_ones_were(read, fitted, options, new, expected):
    assert predicted_x(read, fitted, new, options) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("fitted", "new", "message", "fix", "expected"),
    [
        (GRAMS, "m\n5 mL\n", "does not convert to g", {"x": "m * 1"}, [5]),
        ("m,v\n1,3\n2,5\n", "m\n5 mg\n", "records no unit", {"x": "m * 1"}, [5]),
        (COMMAS, "m\n1.500\n", "`decimal`", {"decimal": "."}, [1.5]),
        ("t,v,x\n1,3,7\n2,5,8\n", "x,v\n4,1\n", "another column", {"x": "x"}, [4]),
        ("t,v,T\n1,3,7\n2,5,8\n", "T\n4\n", "another column", {"x": "T"}, [4]),
    ],
)
def test_doubtful_new_predictors_are_refused(read, fitted, new, message, fix, expected):
    with pytest.raises(FitError, match=message):
        predicted_x(read, fitted, new)
    assert predicted_x(read, fitted, new, **fix) == expected


def test_a_run_remembers_its_units(tmp_path):
    (tmp_path / "old.csv").write_text("m,v (V)\n" + "".join(f"{x} g,{y}\n" for x, y in zip(X, Y)))
    (tmp_path / "new.csv").write_text("m\n500 mg\n")
    (tmp_path / "e.yaml").write_text("data: {path: old.csv}\nmodels: [linear]\nplots: []\n")
    fitkit.run(tmp_path / "e.yaml", out=tmp_path / "run")
    [one], _ = predict_table(tmp_path / "run", {}, Source(path=str(tmp_path / "new.csv")), 0.95)
    assert one.columns["predicted"] == pytest.approx([LINE(0.5)]) and one.data.y_unit == "V"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("t,x\n1,5\n2,7\n", {}),
        ("y,u\n1,5\n2,7\n", {}),
        ("t,x,y,z\n1,5,1,2\n2,7,3,4\n", {"y": "*"}),
        ("X,dose,response\n1,5,3\n2,7,4\n", {"y": "response"}),
        ("id,time,a,b\n7,5,3,1\n9,7,4,2\n", {"y": ["a", "b"]}),
        ("date,km,time\n2024-01-01,5,0:25:00\n2024-01-02,7,0:36:00\n", {}),
    ],
)
def test_a_name_or_a_place_alone_does_not_make_a_column_x(read, content, options):
    with pytest.raises(FitError, match="Choose x"):
        read(content, **options)


def test_the_case_of_a_name_counts_before_its_unit(points):
    assert points("t (s),T\n1,20\n2,30\n", x="t", y="T") == ([1, 2], [20, 30])


@libraries
def test_quantities_are_converted_also_after_saving(u, tmp_path):
    fit = fitkit.fit("linear", X * u.m, Y * u.g, sigma=np.full(4, 200) * u.mg)
    plain = fitkit.fit("linear", X, Y, sigma=0.2)
    assert dict(fit.stderr) == pytest.approx(dict(plain.stderr))
    fit.save(tmp_path / "fit.json")
    for one in (fit, fitkit.load(tmp_path / "fit.json")):
        for other in (pu, au):
            assert isinstance(one.predict(250 * other.cm), float)
            assert one.predict([250 * other.cm, 0.003 * other.km]) == pytest.approx(LINE([2.5, 3]))
        assert one.predict(2.5) == pytest.approx(LINE(2.5))
        band = one.band(250 * u.cm, kind="prediction", sigma=100 * u.mg)
        assert band == pytest.approx(plain.band(2.5, kind="prediction", sigma=0.1))
        assert one.invert(6000 * u.mg)[0][0] == pytest.approx(plain.invert(6)[0][0])
        with pytest.raises(FitError, match="does not convert to the fit's m"):
            one.predict(2 * u.s)
    with pytest.raises(FitError, match="records no unit"):
        plain.predict(2 * u.m)


@libraries
def test_the_sigma_of_a_quantity(u):
    assert sigmas(from_arrays(X, Y * u.g, 5 * u.percent)) == (Y / 20).tolist()
    assert sigmas(from_arrays(X, Y * u.percent, 5 * u.percent)) == [5] * 4
    assert sigmas(from_arrays(X, Y * u.g, 5)) == [5] * 4
    celsius = pu.Quantity(Y, "degC") if u is pu else Y * au.deg_C
    assert sigmas(from_arrays(X, celsius, 500 * u.mK)) == [0.5] * 4
    assert predictors_like(from_arrays(celsius, Y), 300 * u.K)[0] == pytest.approx([26.85])
    for y, sigma in ((Y * u.g, 1 * u.s), (Y, 1 * u.mg), (Y * u.g, 1 * u.m / u.m)):
        with pytest.raises(FitError, match="`sigma` as plain numbers"):
            from_arrays(X, y, sigma)
    assert predictors_like(from_arrays(X * u.percent, Y), 0.5 * u.m / u.m)[0] == pytest.approx([50])
    assert sigmas(from_arrays(X, Y, 2 * u.m / u.m)) == [2] * 4
    with pytest.raises(FitError, match="absolute or a share"):
        from_arrays(X, Y * u.m / u.m, 5 * u.percent)
    with pytest.raises(FitError, match="mixes g with plain numbers"):
        from_arrays(X[:2], [1 * u.g, 2])


@libraries
@pytest.mark.parametrize("symbol", ["F", "C"])
def test_farads_and_coulombs_are_no_temperatures(u, symbol):
    unit, milli = getattr(u, symbol), getattr(u, f"m{symbol}")
    data = data_from_json(data_to_json(from_arrays(X * unit, Y * unit, 5 * milli)))
    assert sigmas(data) == [0.005] * 4
    assert predictors_like(data, 500 * milli)[0] == pytest.approx([0.5])
    for fitted, new in ((data, 300 * u.K), (from_arrays(X * u.K, Y), 2 * unit)):
        with pytest.raises(FitError, match="does not convert"):
            predictors_like(fitted, new)


def test_units_of_each_library_alone():
    assert sigmas(from_arrays(X, pu.Quantity(Y, "degC"), 9 * pu.delta_degF)) == [5] * 4
    assert sigmas(from_arrays(X, Y * au.ABmag, 0.1 * au.mag)) == [0.1] * 4
    assert sigmas(from_arrays(X, Y * au.Jy, 100 * au.mJy)) == [0.1] * 4
    for kind in (Table, QTable):
        columns = kind({"a": X * au.m, "b": X**2 * au.s, "y": Y * au.g, "sd": X * au.mg})
        data = from_arrays(columns["a", "b"], columns["y"], columns["sd"])
        assert data.units == {"a": "m", "b": "s"} and sigmas(data) == (X / 1000).tolist()
        assert predictors_like(data, (1 * au.km, 2 * au.min)).tolist() == [[1000], [120]]


@libraries
def test_many_curves_of_quantities(u):
    plain = fitkit.fit("linear", X, Y, sigma=0.2)
    for x, rows, sigma in [
        (X * u.m, np.array([Y, Y]) * u.g, 200 * u.mg),
        (np.array([X, X]) * u.m, np.array([Y, Y]) * u.g, np.full((2, 4), 200) * u.mg),
        ([X * u.m, 100 * X * u.cm], [Y * u.g, 1000 * Y * u.mg], [200 * u.mg] * 4),
        ([X[:3] * u.m, 100 * X * u.cm], [Y[:3] * u.g, 1000 * Y * u.mg], 200 * u.mg),
    ]:
        last = fitkit.fit_many("linear", x, rows, sigma=sigma)[1]
        assert dict(last.params) == pytest.approx(dict(plain.params))
        assert dict(last.stderr) == pytest.approx(dict(plain.stderr))
        assert last.predict(250 * u.cm) == pytest.approx(LINE(2.5))
    fits = fitkit.fit_many("linear", X, np.array([Y, 2 * Y]) * u.g, sigma=5 * u.percent)
    assert dict(fits[1].stderr) == pytest.approx(dict(fitkit.fit("linear", X, 2 * Y, sigma=Y / 10).stderr))


def test_a_name_in_memory_proves_no_unit():
    frame = pd.DataFrame({"t (s)": X, "m (g)": Y, "sd (mg)": 200.0, "sd (g)": 0.2})
    with pytest.raises(FitError, match="to_numpy"):
        from_arrays(X, frame["m (g)"], frame["sd (mg)"])
    data = from_arrays(frame["t (s)"], frame["m (g)"], frame["sd (g)"])
    assert sigmas(data) == [0.2] * 4
    with pytest.raises(FitError, match="to_numpy"):
        predictors_like(data, pd.Series(X, name="t (min)"))


def test_durations_follow_the_unit_of_the_fit():
    hour = dt.timedelta(hours=1)
    assert predictors_like(from_arrays(X * pu.minute, Y), hour)[0] == pytest.approx([60])
    assert predictors_like(from_arrays(X.astype("m8[s]"), Y), 2 * au.min)[0] == pytest.approx([120])
    assert predictors_like(from_arrays(X.astype("M8[D]"), Y), [12 * hour])[0] == pytest.approx([0.5])
    with pytest.raises(FitError, match="records no unit"):
        predictors_like(from_arrays(X, Y), hour)
    earlier = data_from_json({"names": ["x"], "x": [X.tolist()], "y": Y.tolist()})
    assert predictors_like(data_from_json(data_to_json(earlier)), hour).tolist() == [[3600]]


@pytest.mark.parametrize(
    "mask",
    [
        Masked,
        np.ma.array,
        lambda values, mask: Masked(values * au.g, mask),
        lambda values, mask: list(Masked(values * au.g, mask)),
        lambda values, mask: list(np.ma.array(values, mask=mask)),
        lambda values, mask: pu.Quantity(np.ma.array(values, mask=mask), "g"),
        lambda values, mask: Table([np.ma.array(values, mask=mask)], units=["g"])["col0"],
    ],
)
def test_masked_values_are_missing(mask):
    hidden = mask(X, mask=[False, True, False, False])
    assert from_arrays(Y, hidden, missing="drop").y.tolist() == [1, 3, 4]
    assert from_arrays((hidden, Y), Y, missing="drop").x[0].tolist() == [1, 3, 4]
    assert fitkit.fit_many("linear", Y, [hidden, hidden], missing="drop")[1].n == 3
    assert fitkit.fit_many("linear", [hidden, hidden], [Y, Y], missing="drop")[1].n == 3


TOKYO = pd.date_range("2024-03-01 12:00", periods=4, freq="D", tz="Asia/Tokyo")


@pytest.mark.parametrize(
    "x",
    [
        TOKYO,
        TOKYO.array,
        pl.Series(TOKYO.to_pydatetime().tolist()),
        pl.DataFrame({"t": TOKYO.to_pydatetime().tolist()}),
        pa.array(TOKYO),
        pa.table({"t": pa.array(TOKYO)}),
        pd.Series(pa.array(TOKYO), dtype=pd.ArrowDtype(pa.array(TOKYO).type)),
        Time(TOKYO.tz_convert(None).to_numpy()),
    ],
)
def test_time_zones_are_kept(x):
    data = from_arrays(x, Y)
    for new in (x, TOKYO.tz_convert("Europe/Paris"), TOKYO.tz_convert(None).to_numpy()):
        assert predictors_like(data, new) == pytest.approx(data.x)
    assert predictors_like(data, "2024-03-01T12:00+09:00")[0] == pytest.approx(data.x[0, :1])
    with pytest.raises(FitError, match="Add the zone"):
        predictors_like(data, "2024-03-01T12:00")
    with pytest.raises(FitError, match="had no time zone"):
        predictors_like(from_arrays({data.names[0]: TOKYO.tz_localize(None)}, Y), x)


def spot(rows, height, u0, v0):
    u, v = rows
    return height * np.exp(-((u - u0) ** 2 + (v - v0) ** 2) / 8)


@pytest.mark.parametrize("form", [tuple, list, np.vstack, np.column_stack, lambda rows: rows.tolist()])
def test_rows_of_predictors_as_curve_fit_takes_them(form, tmp_path):
    random = np.random.default_rng(0)
    rows = random.uniform(0, 6, (2, 40))
    z = spot(rows, 8, 3, 2) + random.normal(0, 0.05, 40)
    expected = curve_fit(spot, rows, z, [7, 3, 3])[0]
    fit = fitkit.fit(spot, form(rows), z)
    assert list(fit.params.values()) == pytest.approx(expected, rel=1e-6)
    assert fit.predict(form(rows[:, :3])) == pytest.approx(spot(rows[:, :3], *expected), rel=1e-5)
    assert fit.predict((rows[0], 2.0)) == pytest.approx(spot((rows[0], 2.0), *expected), rel=1e-5)
    assert fitkit.fit_many(spot, form(rows), [z, z, z])[2].rss == pytest.approx(fit.rss)


def test_a_square_is_not_guessed():
    square, pair = np.array([[1.0, 2], [3, 4]]), (np.array([1.0, 2]), np.array([3.0, 4]))
    by_rows = data_from_json(data_to_json(from_arrays((X, X**2), Y)))
    by_columns = from_arrays(np.column_stack([X, X**2]), Y)
    assert predictors_like(by_rows, pair).tolist() == square.tolist()
    assert predictors_like(by_columns, square).tolist() == square.T.tolist()
    for doubtful in (
        lambda: from_arrays(square, Y[:2]),
        lambda: predictors_like(by_rows, square),
        lambda: predictors_like(by_columns, pair),
        lambda: fitkit.fit_many("linear", (X, X**2), [Y, Y]),
    ):
        with pytest.raises(FitError, match="Name the predictors"):
            doubtful()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("mgKsL°C%µ²⁻-1/()^*. 9", max_size=8), st.sampled_from(["g", "°C", "m/s", "%"]))
def test_any_label_converts_or_is_declined(label, unit):
    there = converted(X, label, unit)
    assert there is None or converted(there, unit, label) == pytest.approx(X, rel=1e-3)
    assert step(label, unit) is None or step(label, unit) > 0
