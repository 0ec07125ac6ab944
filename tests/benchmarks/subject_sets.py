"""Repeated measurements that come with R, with fitkit's call and that of nlme or lme4. It needs Rscript."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Case(NamedTuple):
    table: str
    """An expression in R."""
    x: list
    y: str
    subject: str
    model: str
    options: dict
    call: str
    """R's, on the table `d`. Its fixed effects are in the order of `names`, or else in fitkit's."""
    names: tuple = ()

    def arguments(self, table):
        trials = {"trials": table[self.options["trials"]]} if "trials" in self.options else {}
        columns = {"x": table[self.x], "y": table[self.y], "subject": table[self.subject]}
        return {"model": self.model, **columns, **self.options, **trials}


def lmer(table, x, y, subject, random, family="", **options):
    terms = " + ".join(
        term.replace("*", ":") if "^" not in term else f"I({term})" for term in options.get("terms", x)
    )
    slopes = " + ".join(["1", *(f"I({one})" if "^" in one else one for one in random[1:])])
    formula = f"{y} ~ {terms} + ({slopes} | {subject})"
    call = {"": f"lmer({formula}, d)", "nb": f"glmer.nb({formula}, d)"}.get(
        family, f"glmer({formula}, d, {family})"
    )
    return Case(table, x, y, subject, "linear", {"random": random, **options}, call)


def nlme(table, x, y, subject, model, curve, names, random, correlated=True, start=""):
    spread = f"{' + '.join(random)} ~ 1" if correlated else f"pdDiag({' + '.join(random)} ~ 1)"
    start = start or f"coef(nls({y} ~ {curve}, d))"
    call = (
        f"nlme({y} ~ {curve}, d, fixed = {' + '.join(names.split())} ~ 1, random = {spread}, "
        f"groups = ~{subject}, start = start)"
    )
    options = {"random": random, "correlated": correlated}
    return Case(
        f"{{d <- as.data.frame({table}); start <- {start}; d}}",
        x,
        y,
        subject,
        model,
        options,
        call,
        tuple(names.split()),
    )


def logistic(table, x, y, subject, random, correlated=True):
    model, curve = f"Asym/(1 + exp((xmid - {x})/scal))", f"SSlogis({x}, Asym, xmid, scal)"
    return nlme(table, [x], y, subject, model, curve, "Asym xmid scal", random, correlated)


def biexponential(table, x, random):
    model, names = f"A1*exp(-exp(lrc1)*{x}) + A2*exp(-exp(lrc2)*{x})", "A1 lrc1 A2 lrc2"
    return nlme(
        table, [x], "conc", "Subject", model, f"SSbiexp({x}, A1, lrc1, A2, lrc2)", names, random, False
    )


def offset_rise(table, x, y, subject, random):
    model = f"Asym*(1 - exp(-exp(lrc)*({x} - c0)))"
    return nlme(table, [x], y, subject, model, f"SSasympOff({x}, Asym, lrc, c0)", "Asym lrc c0", random)


ONE = ["intercept"]
EPILEPSY = "MASS::epil", ["lbase", "trt", "lage", "V4"], "y", "subject", ONE
BACTERIA = (
    "transform(MASS::bacteria, y = +(y == 'y'), trt = as.character(trt))",
    ["trt", "week"],
    "y",
    "ID",
    ONE,
)
FIRST_ORDER = "Dose*exp(lKe + lKa - lCl)*(exp(-exp(lKe)*Time) - exp(-exp(lKa)*Time))/(exp(lKa) - exp(lKe))"

SHARED = {
    "indometh": biexponential("Indometh", "time", ["A1", "lrc1", "A2"]),
    "soybean": logistic("Soybean", "Time", "weight", "Plot", ["Asym", "xmid", "scal"]),
    "chicks": Case(
        "transform(as.data.frame(ChickWeight), Diet = factor(paste0('d', Diet)))",
        ["Time", "Diet"],
        "weight",
        "Chick",
        "Asym[Diet]/(1 + exp((xmid - Time)/scal))",
        {"random": ["Asym", "xmid"], "correlated": False},
        "nlme(weight ~ SSlogis(Time, Asym, xmid, scal), d, fixed = list(Asym ~ Diet - 1, xmid + scal ~ 1), "
        "random = pdDiag(Asym + xmid ~ 1), groups = ~Chick, start = c(250, 300, 350, 330, 13, 6))",
    ),
    "theophylline": nlme(
        "Theoph",
        ["Time", "Dose"],
        "conc",
        "Subject",
        FIRST_ORDER,
        "SSfol(Dose, Time, lKe, lKa, lCl)",
        "lKe lKa lCl",
        ["lKa", "lCl"],
        False,
    ),
    "sleep": lmer("sleepstudy", ["Days"], "Reaction", "Subject", ["intercept", "Days"]),
    "sitka": lmer("MASS::Sitka", ["Time", "treat"], "size", "tree", ONE),
    "dyestuff": Case(
        "transform(Dyestuff2, row = 1:30)",
        ["row"],
        "Yield",
        "Batch",
        "constant",
        {"random": ["level"]},
        "lmer(Yield ~ 1 + (1 | Batch), d)",
    ),
    "herds": Case(
        "transform(cbpp, period = paste0('p', period))",
        ["period"],
        "incidence",
        "herd",
        "linear",
        {"random": ONE, "trials": "size"},
        "glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), d, binomial)",
    ),
}
FURTHER = {
    "Orthodont": lmer("Orthodont", ["age", "Sex"], "distance", "Subject", ["intercept", "age"]),
    "ergoStool": lmer("ergoStool", ["Type"], "effort", "Subject", ONE),
    "Oxboys": lmer(
        "Oxboys", ["age"], "height", "Subject", ["intercept", "age", "age^2"], terms=["age", "age^2"]
    ),
    "BodyWeight": lmer(
        "transform(as.data.frame(BodyWeight), Diet = paste0('d', Diet))",
        ["Time", "Diet"],
        "weight",
        "Rat",
        ["intercept", "Time"],
        terms=["Time", "Diet", "Time*Diet"],
    ),
    "MathAchieve": lmer("MathAchieve", ["SES", "MEANSES", "Sex"], "MathAch", "School", ["intercept", "SES"]),
    "Pixel": lmer("Pixel", ["day"], "pixel", "Dog", ["intercept", "day"], terms=["day", "day^2"]),
    "Milk": lmer("Milk", ["Time", "Diet"], "protein", "Cow", ["intercept", "Time"]),
    "epil": lmer(*EPILEPSY, "poisson", noise="poisson", link="log"),
    "epil, negative binomial": lmer(*EPILEPSY, "nb", noise="negative_binomial"),
    "grouseticks": lmer(
        "transform(grouseticks, YEAR = paste0('y', YEAR), cHEIGHT = cHEIGHT/100)",
        ["YEAR", "cHEIGHT"],
        "TICKS",
        "BROOD",
        ONE,
        "poisson",
        noise="poisson",
        link="log",
    ),
    "bacteria": lmer(*BACTERIA, "binomial", noise="binomial"),
    "VerbAgg": lmer(
        "transform(VerbAgg, r2 = +(r2 == 'Y'))",
        ["Anger", "Gender", "btype"],
        "r2",
        "id",
        ONE,
        "binomial",
        noise="binomial",
    ),
    "Loblolly": nlme(
        "Loblolly",
        ["age"],
        "height",
        "Seed",
        "Asym + (R0 - Asym)*exp(-exp(lrc)*age)",
        "SSasymp(age, Asym, R0, lrc)",
        "Asym R0 lrc",
        ["Asym"],
    ),
    "Orange": logistic("Orange", "age", "circumference", "Tree", ["Asym"]),
    "CO2": offset_rise("CO2", "conc", "uptake", "Plant", ["Asym", "lrc"]),
    "Dialyzer": offset_rise("Dialyzer", "pressure", "rate", "Subject", ["Asym", "lrc"]),
    "DNase": logistic(
        "transform(as.data.frame(DNase), dose = log(conc))",
        "dose",
        "density",
        "Run",
        ["Asym", "xmid", "scal"],
        False,
    ),
    "Spruce": logistic("Spruce", "days", "logSize", "Tree", ["Asym", "xmid"]),
    "Cefamandole": biexponential("Cefamandole", "Time", ["A1", "A2"]),
    "ChickWeight": logistic("ChickWeight", "Time", "weight", "Chick", ["Asym", "xmid", "scal"], False),
    "PBG": nlme(
        "transform(as.data.frame(PBG), dose = log(dose))",
        ["dose"],
        "deltaBP",
        "Run",
        "A + (B - A)/(1 + exp((xmid - dose)/scal))",
        "SSfpl(dose, A, B, xmid, scal)",
        "A B xmid scal",
        ["B", "xmid"],
        False,
    ),
    "Muscle": nlme(
        "Muscle",
        ["conc"],
        "length",
        "Strip",
        "Asym*(1 - exp(-exp(lrc)*conc))",
        "SSasympOrig(conc, Asym, lrc)",
        "Asym lrc",
        ["Asym"],
    ),
}

_SCRIPT = """
suppressMessages({library(nlme); library(lme4)}); options(warn = -1, digits = 15)
d <- as.data.frame(TABLE)
for (name in names(d)) if (is.factor(d[[name]]))
    d[[name]] <- factor(as.character(d[[name]]), sort(levels(d[[name]]), method = "radix"))
write.csv(d, commandArgs(TRUE)[1], row.names = FALSE)
run <- function() { fit <- suppressMessages(CALL); list(fit, sqrt(diag(as.matrix(vcov(fit))))) }
seconds <- c()
while (length(seconds) < 2 || (sum(seconds) < 1 && length(seconds) < 20))
    seconds <- c(seconds, sum(system.time(found <- run(), FALSE)[1:2]))
cat(min(seconds), logLik(found[[1]]), fixef(found[[1]]), found[[2]])
"""


def in_r(case):
    """The table; and R's least CPU time, log likelihood, fixed effects and errors, or None if it fails."""
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "fit.R"), Path(folder, "table.csv")
        script.write_text(_SCRIPT.replace("TABLE", case.table).replace("CALL", case.call))
        done = subprocess.run(["Rscript", script, table], capture_output=True, text=True)
        return pd.read_csv(table), None if done.returncode else [*map(float, done.stdout.split())]
