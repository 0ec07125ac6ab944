"""What a fit to subjects prints, draws, exports and saves."""

import json
from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure

import fitkit
from fitkit import FitError
from fitkit.plots import plot_groups, plot_models
from fitkit.sklearn import FitRegressor

AWKWARD = ["$x_$", "=1+1", "<b>a</b>", "_u", "007", "\x1b[31m"]


def design(count, x):
    return np.repeat(np.arange(count), len(x)), np.tile(np.array(x, float), count), np.random.default_rng(1)


@cache
def lines(count=8, random=("intercept", "x")):
    who, x, generator = design(count, range(6))
    a, b = generator.normal(size=(2, count))[:, who]
    y = 5 + 2 * a + (1 + 0.5 * b) * x + generator.normal(0, 0.3, len(x))
    options = {} if random == "auto" else {"random": list(random)}
    return fitkit.fit("linear", x, y, subject=who, **options)


@cache
def decays():
    who, t, generator = design(6, range(7))
    arm = np.array(["a", "b"])[who % 2]
    y = (10 + 5 * (who % 2)) * np.exp(generator.normal(0, 0.3, 6)[who] - 0.4 * t) + generator.normal(
        0, 0.1, 42
    )
    x, subject = {"t": t, "arm": arm}, np.array(AWKWARD)[who]
    return fitkit.fit("top[arm]*exp(-k*t)", x, y, subject=subject, random={"top": "lognormal"})


@cache
def counts():
    who, x, generator = design(10, range(4))
    y = generator.binomial(30, 1 / (1 + np.exp(1 - 0.6 * x - generator.normal(size=10)[who])))
    return fitkit.fit("linear", x, y, trials=np.full(40, 30), subject=who, random=["intercept"])


def words(fit):
    return " ".join(str(fit).split())


def drawn(fit, **options):
    figure = fit.plot(figure=Figure(), **options)
    figure.draw_without_rendering()
    return figure


def marked(axes, gid):
    return [line.get_xydata().T for line in axes.lines if line.get_gid() == gid]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_population_comes_first_and_then_what_varies():
    fit, text = lines(), words(lines())
    order = ["y =", "parameter", "dof", "varies by subject", "corr. intercept", "noise (sigma)", "subjects 8"]
    assert sorted(order, key=text.index) == order
    assert f"REML log likelihood {fit.log_likelihood:.2f}" in text and "intervals Satterthwaite" in text
    assert not any(word in text for word in ("cost", "solver", "RSS", "R^2", "wald"))
    assert "varies by subject" in fit._repr_html_()


def test_the_printout_does_not_grow_with_the_subjects():
    many = lines(3000)
    assert len(str(many).splitlines()) < 25
    assert "random_interval()" in words(many) and "random_interval()" not in words(lines())


def test_each_kind_of_fit_is_named():
    assert "Random effects chosen by BIC: intercept + x" in words(lines(random="auto"))
    assert "top (lognormal)" in words(decays()) and "method maximum likelihood" in words(decays())
    assert "sigma" not in words(counts()) and "link logit" in words(counts())
    pooled = words(lines(random=()))
    assert "method pooled intervals cluster-robust (CR2)" in pooled and "varies by" not in pooled


@pytest.mark.parametrize("make", [lines, decays, counts])
def test_a_panel_has_the_subjects_points_and_both_curves(make):
    fit = make()
    figure, data = drawn(fit), fit.data
    assert len(figure.axes) == fit.details["subjects"] and len({axes.get_ylim() for axes in figure.axes}) == 1
    for code, (axes, label) in enumerate(zip(figure.axes, fit.subjects["subject"])):
        own = data.subject_codes == code
        [points], [curve], [population] = (marked(axes, gid) for gid in ("points", "curve", "population"))
        assert points == pytest.approx(np.array([data.x[0, own], data.y[own]]))
        x = curve[0]
        if data.levels:
            x = {"t": x, "arm": [data.levels["arm"][int(data.x[1, own][0])]] * len(x)}
        assert curve[1] == pytest.approx(fit.predict(x, subject=label))
        assert population[1] == pytest.approx(fit.predict(x))


def test_labels_are_drawn_as_text():
    titles = [axes.title for axes in drawn(decays()).axes]
    assert {"$x_$", "007", r"\x1b[31m"} <= {title.get_text() for title in titles}
    assert not any(title.get_parse_math() for title in titles)
    drawn(decays(), kind="effects", title="$a_$")


def test_of_many_subjects_some_get_a_panel_and_any_can_be_asked_for():
    figure = drawn(lines(3000))
    assert len(figure.axes) == 36 and figure.texts[0].get_text().startswith("36 of 3,000 subjects")
    assert [axes.get_title() for axes in drawn(lines(3000), subject=[7, 2]).axes] == [
        "subject 7",
        "subject 2",
    ]
    assert len(drawn(decays(), subject="007", log_y=True).axes) == 1
    assert "100 of 3,000 subjects" in legend(drawn(lines(3000), kind="curve"))


def test_a_predictor_that_changes_at_each_point_gives_the_fitted_values():
    who, t, generator = design(4, range(8))
    z = generator.normal(size=32)
    y = 2 * t + z + 3 * who + generator.normal(0, 0.2, 32)
    fit = fitkit.fit("linear", {"z": z, "t": t}, y, subject=who, random=["intercept"])
    [curve] = marked(drawn(fit).axes[1], "curve")
    assert curve == pytest.approx(np.array([t, y - fit.residuals])[:, who == 1])
    assert "population, at the mean of z" in legend(drawn(fit, kind="curve"))


def test_a_second_predictor_with_few_values_gets_a_curve_for_each():
    data = lines().data
    dose = data.subject_codes % 2 * 10.0
    fit = fitkit.fit("linear", {"t": data.x[0], "dose": dose}, data.y + dose, subject=data.subject_codes)
    assert legend(drawn(fit, kind="curve"))[1:3] == ["dose = 0", "dose = 10"]


def test_controls_stand_apart_and_censored_points_are_arrows():
    who, dose, generator = design(4, [0, 0.1, 1, 3, 10, 100])
    y = 100 * dose / (dose + np.array([1, 2, 4, 8])[who]) + generator.normal(0, 1, 24)
    fit = fitkit.fit(
        "top*x/(x + half)", dose, np.minimum(y, 90), censored=1 * (y > 90), subject=who, random=["half"]
    )
    axes = drawn(fit, log_x=True).axes[0]
    [(x, heights)] = marked(axes, "curve")
    assert axes.get_xscale() == "log" and 0 < x[0] < x[1] < 0.1 and np.isnan(heights[2])
    assert marked(axes, "censored")


def test_the_overview_has_the_bands_and_the_residuals_of_each_own_curve():
    fit = lines()
    figure = drawn(fit, kind="curve")
    assert [one.get_gid() for one in figure.axes[0].collections] == ["confidence", "subject", "subjects"]
    assert marked(figure.axes[1], "points")[0][1] == pytest.approx(fit.residuals)
    assert "95% prediction band" in legend(drawn(fit, band="both"))
    assert legend(drawn(lines(random=()), kind="curve")) == ["data", "population", "95% confidence band"]
    assert "own curve" in drawn(fit, kind="predicted").axes[1].get_xlabel()


def test_plots_of_several_fits_have_the_populations_curve():
    fits = [lines(), lines(random=())]
    for figure in (plot_models(fits, figure=Figure()), plot_groups(fits, figure=Figure())):
        x, y = marked(figure.axes[0], "curve")[0]
        assert y == pytest.approx(fits[0].predict(x))
    assert len(fits[0].plot(ax=Figure().add_subplot()).axes) == 1


@pytest.mark.parametrize(("make", "panels"), [(lines, 3), (decays, 1)])
def test_the_effects_are_those_of_the_table(make, panels):
    fit = make()
    figure = drawn(fit, kind="effects")
    assert len(figure.axes) == panels
    for axes, name in zip(figure.axes, fit.details["random_sd"]):
        values = np.concatenate([points[0] for points in marked(axes, "points")])
        shown = dict(zip((tick.get_text() for tick in axes.get_yticklabels()), values))
        expected = dict(zip(fit.subjects["subject"], fit.subjects[name]))
        assert all(
            shown[label] == pytest.approx(expected[label]) for label in expected if label.isprintable()
        )


@pytest.mark.parametrize(
    ("random", "options", "message"),
    [
        (("x",), {"kind": "region"}, "cannot allow for `subject`"),
        (("x",), {"kind": "surface"}, "a surface of its own"),
        (("x",), {"subject": 99}, "no level '99'"),
        (("x",), {"subject": []}, "from 1 to 144 labels"),
        (("x",), {"kind": "curve", "subject": 1}, "is for kind='subjects'"),
        ((), {"kind": "effects"}, "pooled"),
        ((), {"band": "subject"}, "needs random effects"),
        (None, {"kind": "subjects"}, "a fit with `subject`"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(random, options, message):
    fit = fitkit.fit("linear", [1, 2, 3], [1, 2, 4]) if random is None else lines(random=random)
    with pytest.raises(FitError, match=message):
        drawn(fit, **options)


def test_exports_are_the_populations_curve_and_say_so():
    fit, names = lines(), {}
    exec(fit.export("python"), names)
    assert names["f"](2.5) == pytest.approx(fit.predict(2.5))
    assert all("population's curve" in fit.export(language) for language in ("python", "c", "latex"))
    deviation = fit.details["random_sd"]["intercept"]
    assert rf"\mathrm{{SD}}(\mathrm{{intercept}}) &= {deviation:.2f}" in fit.export("latex")
    assert r"\mathrm{corr}" in fit.export("latex") and r"\mathrm{SD}(\ln " in decays().export("latex")
    assert "noise" not in counts().export("latex")


def test_a_pooled_fits_latex_has_the_robust_errors():
    fit = lines(random=())
    assert rf"\pm {fit.adjusted_stderr['intercept']:.2g}" in fit.export("latex")


def test_invert_reads_off_the_populations_curve():
    [exact], [measured] = (lines().invert(8.0, kind=kind) for kind in ("confidence", "prediction"))
    assert lines().predict(exact.x) == pytest.approx(8.0)
    assert measured.low < exact.low and exact.high < measured.high


@pytest.mark.parametrize("options", [{"subject": [1, 1, 2, 2]}, {"random": ["intercept"]}])
def test_scikit_learn_refuses_subjects(options):
    with pytest.raises(FitError, match="takes no `subject` or `random`"):
        FitRegressor(**options).fit([[1], [2], [3], [4]], [1, 2, 4, 4])


def test_a_loaded_fit_prints_and_draws_alike(tmp_path):
    decays().save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert str(loaded) == str(decays()) and loaded.export("latex") == decays().export("latex")
    assert len(drawn(loaded).axes) == 6


def test_a_fit_that_was_loaded_without_its_function_still_prints(tmp_path):
    fit = lines()
    fit = fitkit.fit(lambda x, a, b: a + b * x, fit.data.x[0], fit.data.y, subject=fit.data.subject_codes)
    fit.save(tmp_path / "fit.json")
    text = words(fitkit.load(tmp_path / "fit.json"))
    assert "noise (sigma)" in text and "subjects 8" in text


GONE = object()


@pytest.mark.parametrize(
    ("place", "value"),
    [
        *((f"{part}.subjects", GONE) for part in ("state", "result", "data")),
        *(
            (f"state.subjects.{key}", GONE)
            for key in ("random", "lognormal", "reml", "basis", "unknowns", "modes")
        ),
        *((f"result.details.{key}", GONE) for key in ("subject", "subjects", "random_sd", "sigma", "reml")),
        ("state.subjects.random", ["k"]),
        ("state.subjects.lognormal", []),
        ("state.subjects.basis", [[1.0, 2.0]]),
        ("state.subjects.basis", [[0.0]]),
        ("state.subjects.unknowns", [1.0]),
        ("state.subjects.unknowns.0", None),
        ("state.subjects.modes", [[0.0]]),
        ("result.details.random_sd.top", -1.0),
        ("result.details.random_correlation", {}),
        ("result.details.random_scores", [{"random": "top"}]),
        ("result.subjects.top", GONE),
        ("result.subjects.top", [1.0]),
        ("result.subjects.points.0", "seven"),
        ("result.subjects.subject.0", 7),
    ],
)
def test_a_damaged_fit_is_refused_when_it_is_opened(tmp_path, place, value):
    decays().save(path := tmp_path / "fit.json")
    part = saved = json.loads(path.read_text())
    *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
    for step in steps:
        part = part[step]
    if value is GONE:
        del part[last]
    else:
        part[last] = value
    path.write_text(json.dumps(saved))
    with pytest.raises(FitError, match="damaged"):
        fitkit.load(path)
