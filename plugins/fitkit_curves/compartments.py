"""The pharmacokinetic curves."""

from collections.abc import Mapping
from types import MappingProxyType as Fixed

from fitkit_curves.features import CurveFeatures
from fitkit_curves.named import Named, Values


class Compartments(Named):
    """The concentration at the time x after one dose."""

    domain = "0 or more"
    tried = ()


class OneCompartment(Compartments):
    """c0*exp(-ke*x): the concentration after a bolus."""

    name = "one_compartment"
    formula = "c0*exp(-ke*x)"
    parameters = "c0 ke"
    derived = Fixed({"half_life": "log(2)/ke", "auc": "c0/ke"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ke": seen.rate}


class OneCompartmentAbsorption(Compartments):
    """Bateman's curve, with absorption (ka) faster than elimination (ke)."""

    name = "one_compartment_absorption"
    formula = "c0*ka/(ke - ka)*exp(-ke*x)*expm1((ke - ka)*x)"  # keeps its digits where the rates meet
    parameters = "c0 ka ke"
    derived = Fixed(
        {**OneCompartment.derived, "t_max": "log(ka/ke)/(ka - ke)", "c_max": "c0*(ke/ka)^(ke/(ka - ke))"}
    )

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ka": 3 / seen.rise, "ke": 1 / seen.span}

    @staticmethod
    def conventional(values: Values) -> Values:
        c0, ka, ke = values["c0"], values["ka"], values["ke"]
        return {"c0": c0 * ka / ke, "ka": ke, "ke": ka} if ka < ke != 0 else {}


def _disposition(k21: str, auc: str) -> Mapping[str, str]:
    k10 = f"alpha*beta/({k21})"
    rates = {"k10": k10, "k12": f"alpha + beta - {k21} - {k10}", "k21": k21}
    return Fixed({"half_life": "log(2)/beta", "auc": auc, **rates})


class TwoCompartment(Compartments):
    """a*exp(-alpha*x) + b*exp(-beta*x) after a bolus, with distribution (alpha) the faster."""

    name = "two_compartment"
    formula = "a*exp(-alpha*x) + b*exp(-beta*x)"
    parameters = "a alpha b beta"
    derived = _disposition("(a*beta + b*alpha)/(a + b)", "a/alpha + b/beta")

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"alpha": 2 * seen.rate, "beta": seen.rate / 3}

    @staticmethod
    def conventional(values: Values) -> Values:
        (beta, b), (alpha, a) = sorted([(values["alpha"], values["a"]), (values["beta"], values["b"])])
        return {"a": a, "alpha": alpha, "b": b, "beta": beta}


class TwoCompartmentAbsorption(Compartments):
    """Two compartments with absorption: ka is faster than alpha, and alpha than beta."""

    name = "two_compartment_absorption"
    formula = "a*exp(-alpha*x) + b*exp(-beta*x) - (a + b)*exp(-ka*x)"
    parameters = "a alpha b beta ka"
    derived = _disposition(
        "(a*beta*(ka - alpha) + b*alpha*(ka - beta))/(a*(ka - alpha) + b*(ka - beta))",
        "a/alpha + b/beta - (a + b)/ka",
    )

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ka": 3 / seen.rise, "alpha": 1 / seen.rise, "beta": 0.5 / seen.span}

    @staticmethod
    def conventional(values: Values) -> Values:
        a, b = values["a"], values["b"]
        (beta, b), (alpha, a), (ka, _) = sorted(
            [(values["alpha"], a), (values["beta"], b), (values["ka"], -a - b)]
        )
        return {"a": a, "alpha": alpha, "b": b, "beta": beta, "ka": ka}
