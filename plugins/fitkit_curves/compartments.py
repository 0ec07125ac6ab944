"""The pharmacokinetic curves."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType as Fixed

from fitkit_curves.axes import Abscissa
from fitkit_curves.features import CurveFeatures
from fitkit_curves.named import Named, Values
from fitkit_curves.named_curve import Summand


class Compartments(Named):
    """The concentration at the time x after one dose."""

    domain = "0 or more"
    tried = ()

    def part(self, axis: Abscissa) -> Summand:
        known = self.options.params_for(self.parameters.split())
        return super().part(axis)._replace(known=tuple(known.items()) if self.rates else ())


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
    rates = ("ka", "ke")
    derived = Fixed(
        {**OneCompartment.derived, "t_max": "log(ka/ke)/(ka - ke)", "c_max": "c0*(ke/ka)^(ke/(ka - ke))"}
    )

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ka": 3 / seen.rise, "ke": 1 / seen.span}

    @staticmethod
    def orders(values: Values) -> Sequence[Values]:
        c0, ka, ke = values["c0"], values["ka"], values["ke"]
        if not ke:
            return [{}]
        swapped = {"c0": c0 * ka / ke, "ka": ke, "ke": ka}
        return [swapped, {}] if ka < ke else [{}, swapped]


def _disposition(k21: str, auc: str) -> Mapping[str, str]:
    k10 = f"alpha*beta/({k21})"
    rates = {"k10": k10, "k12": f"alpha + beta - {k21} - {k10}", "k21": k21}
    return Fixed({"half_life": "log(2)/beta", "auc": auc, **rates})


class TwoCompartment(Compartments):
    """a*exp(-alpha*x) + b*exp(-beta*x) after a bolus, with distribution (alpha) the faster."""

    name = "two_compartment"
    formula = "a*exp(-alpha*x) + b*exp(-beta*x)"
    parameters = "a alpha b beta"
    rates = ("k10", "k12", "k21")
    derived = _disposition("(a*beta + b*alpha)/(a + b)", "a/alpha + b/beta")

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"alpha": 2 * seen.rate, "beta": seen.rate / 3}

    @staticmethod
    def orders(values: Values) -> Sequence[Values]:
        (beta, b), (alpha, a) = sorted([(values["alpha"], values["a"]), (values["beta"], values["b"])])
        return [{"a": a, "alpha": alpha, "b": b, "beta": beta}]


class TwoCompartmentAbsorption(Compartments):
    """Two compartments with absorption: alpha is faster than beta, and ka the fastest that k12 > 0 allows."""

    name = "two_compartment_absorption"
    formula = "a*exp(-alpha*x) + b*exp(-beta*x) - (a + b)*exp(-ka*x)"
    parameters = "a alpha b beta ka"
    rates = ("ka", *TwoCompartment.rates)
    derived = _disposition(
        "(a*beta*(ka - alpha) + b*alpha*(ka - beta))/(a*(ka - alpha) + b*(ka - beta))",
        "a/alpha + b/beta - (a + b)/ka",
    )

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ka": 3 / seen.rise, "alpha": 1 / seen.rise, "beta": 0.5 / seen.span}

    @staticmethod
    def orders(values: Values) -> Sequence[Values]:
        """Any of the three rates may be ka. k21 stays the same, and k12 > 0 if it is between the others."""
        a, b = values["a"], values["b"]
        fast, middle, slow = sorted(
            [(values["alpha"], a), (values["beta"], b), (values["ka"], -a - b)], reverse=True
        )
        orders = (fast, middle, slow), (middle, fast, slow), (slow, fast, middle)
        return [
            {"a": a, "alpha": alpha, "b": b, "beta": beta, "ka": ka}
            for (ka, _), (alpha, a), (beta, b) in orders
        ]
