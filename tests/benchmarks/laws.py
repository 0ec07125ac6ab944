"""100 laws from textbooks, split into two halves by a seeded shuffle; 24 more; and Feynman's equations.

Each line is a name, the formula, its constants, and the range of each predictor.
"""

import csv
import re
from typing import NamedTuple

import numpy as np

from tests.benchmarks.harness import REFERENCE_DATA

_TABLE = """
Hooke | k*x | k=35 | x=0.01:0.2
free fall | g*t^2 | g=4.905 | t=0.2:4
Kepler's third | k*a^1.5/sqrt(M) | k=1.1 | a=0.4:10 M=0.5:3
pendulum | k*sqrt(L/g) | k=6.283 | L=0.2:2 g=1.6:12
gravitation | G*m*M/r^2 | G=6.674e-11 | m=1:5 M=100:500 r=1:4
ideal gas | R*n*T/V | R=8.314 | n=1:4 T=200:600 V=0.01:0.05
Stefan-Boltzmann | s*A*T^4 | s=5.67e-8 | A=1:3 T=300:900
Poiseuille | k*P*r^4/(mu*L) | k=0.3927 | P=100:500 r=0.001:0.003 mu=0.001:0.004 L=0.5:2
drag | k*rho*A*v^2 | k=0.23 | rho=0.8:1.4 A=0.5:3 v=5:30
escape speed | k*sqrt(M/r) | k=1.155e-5 | M=1e24:9e24 r=3e6:9e6
Kleiber | k*M^p | k=3.4 p=0.73 | M=1:400
Manning | k*R^(2/3)*sqrt(S)/n | k=1 | R=0.3:3 S=0.001:0.01 n=0.012:0.05
Dittus-Boelter | k*Re^p*Pr^q | k=0.023 p=0.8 q=0.4 | Re=1e4:1e5 Pr=0.7:10
Larmor | k*q^2*a^2 | k=0.22 | q=1:4 a=1:5
Thomson's frequency | k/sqrt(L*C) | k=0.159 | L=0.001:0.01 C=1e-6:8e-6
beam deflection | k*F*L^3/(E*I) | k=0.0208 | F=100:900 L=1:3 E=7e10:2e11 I=1e-6:5e-6
Cobb-Douglas | A*K^p*L^q | A=1.01 p=0.28 q=0.72 | K=50:400 L=50:200
Cottrell | k*c*sqrt(D/t) | k=54 | c=1:5 D=1e-6:9e-6 t=0.5:10
uniform acceleration | a*v*t + b*g*t^2 | a=1 b=0.5 | v=1:10 g=1:10 t=0.5:3
Bernoulli | a*P + b*rho*v^2 | a=1 b=0.5 | P=1e4:5e4 rho=700:1300 v=1:10
mechanical energy | a*m*v^2 + b*m*h | a=0.5 b=9.81 | m=1:5 v=1:12 h=0.5:8
Cauchy's dispersion | A + B/w^2 | A=1.5 B=0.09 | w=0.3:0.9
van Deemter | A + B/u + C*u | A=0.8 B=2.5 C=0.35 | u=0.4:10
heat capacity of a metal | g*T + A*T^3 | g=0.69 A=0.048 | T=0.5:8
Lennard-Jones | A/r^12 - B/r^6 | A=4 B=4 | r=0.95:2
Kohlrausch | L0 - K*sqrt(c) | L0=126 K=89 | c=0.001:0.5
Hall-Petch | s0 + k/sqrt(d) | s0=70 k=740 | d=5:100
Ergun | a*mu*v/d^2 + b*v^2/d | a=150 b=1750 | mu=0.001:0.01 v=0.01:0.2 d=0.001:0.005
potential difference | G*m*(1/r - k/R) | G=4 k=1 | m=1:5 r=1:3 R=2:6
Rydberg | R*Z^2*(1/n^2 - k/m^2) | R=13.6 k=1 | Z=1:4 n=1:3 m=3:7
radiative exchange | s*A*(T^4 - k*U^4) | s=5.67e-8 k=1 | A=1:3 T=400:800 U=250:500
conduction | c*k*(T - b*U)/d | c=1 b=1 | k=0.5:3 T=320:400 U=250:310 d=0.1:0.5
Carnot | a - b*U/T | a=1 b=1 | U=250:350 T=400:900
Michaelis-Menten | V*S/(K + S) | V=12 K=2.5 | S=0.1:15
Hill | V*L^n/(K^n + L^n) | V=1 K=26 n=2.8 | L=2:90
substrate inhibition | V*S/(K + S + S^2/J) | V=10 K=1.5 J=8 | S=0.1:25
competitive inhibition | V*S/(K*(1 + I/J) + S) | V=9 K=2 J=1.5 | S=0.3:15 I=0.1:6
parallel resistors | a*R*S/(R + b*S) | a=1 b=1 | R=10:100 S=10:100
thin lens | a*f*u/(u - b*f) | a=1 b=1 | f=5:10 u=14:40
voltage divider | a*V*R/(R + b*S) | a=1 b=1 | V=1:12 R=10:100 S=10:100
centre of mass | (a*m*x + b*M*z)/(m + c*M) | a=1 b=1 c=1 | m=1:5 M=1:5 x=1:5 z=1:5
added velocities | (a*u + b*v)/(1 + c*u*v) | a=1 b=1 c=1 | u=0.1:0.9 v=0.1:0.9
Doppler | a*f/(1 - v/c) | a=1 c=343 | f=200:900 v=5:100
van der Waals | R*T/(V - b) - a/V^2 | R=0.08314 b=0.043 a=3.6 | T=320:600 V=0.12:1
Curie-Weiss | C/(T - T0) | C=2.2 T0=45 | T=60:300
second-order kinetics | a*c/(1 + k*c*t) | a=1 k=0.4 | c=0.5:3 t=0.1:10
Lorentzian line | A/(1 + ((f - f0)/w)^2) | A=5 f0=12 w=1.3 | f=5:20
Sutherland | C*T^1.5/(T + S) | C=1.458e-6 S=110 | T=50:900
Atwood | g*(m - a*M)/(m + b*M) | g=9.81 a=1 b=1 | m=2:8 M=1:5
BET isotherm | v*p/((1 - a*p)*(1 + c*p)) | v=80 a=1 c=30 | p=0.01:0.3
Clausius-Mossotti | (1 + a*n*q)/(1 - b*n*q) | a=0.667 b=0.333 | n=0.1:0.6 q=0.2:0.9
power in a load | k*V^2*R/(R + b*r)^2 | k=1 b=1 | V=2:12 R=1:20 r=1:8
Pythagoras | sqrt(a*x^2 + b*z^2) | a=1 b=1 | x=1:6 z=1:6
length of a vector | sqrt(a*u^2 + b*v^2 + c*w^2) | a=1 b=1 c=1 | u=1:5 v=1:5 w=1:5
relativistic mass | a*m/sqrt(1 - b*(v/c)^2) | a=1 b=1 | m=1:5 v=1:2.5 c=3:6
relativistic energy | sqrt(a*p^2 + b*m^2) | a=9e16 b=8.1e33 | p=1e-22:9e-22 m=5e-31:3e-30
low-pass filter | a/sqrt(1 + b*(f*R*C)^2) | a=1 b=39.5 | f=10:300 R=500:3000 C=2e-7:2e-6
impedance | sqrt(a*R^2 + b*(w*L)^2) | a=1 b=1 | R=10:100 w=100:900 L=0.02:0.2
driven oscillator | F/sqrt((w0^2 - w^2)^2 + g*w^2) | F=10 w0=3 g=0.8 | w=0.3:6
Torricelli's equation | sqrt(a*u^2 + b*g*s) | a=1 b=2 | u=1:10 g=1:10 s=1:8
field of a ring | k*q*z/(z^2 + b*R^2)^1.5 | k=9 b=1 | q=1:5 z=0.2:4 R=1:3
capillary waves | sqrt(g*k + s*k^3) | g=9.81 s=7.3e-5 | k=20:1200
distance on a line | k*q/(x - b*z)^2 | k=9 b=1 | q=1:5 x=5:9 z=1:3.5
radioactive decay | N*exp(-k*t) | N=1000 k=0.3 | t=0:10
Newton's cooling | T0 + D*exp(-k*t) | T0=21 D=70 k=0.08 | t=0:45
charging capacitor | a*V*(1 - exp(-b*t/(R*C))) | a=1 b=1 | V=2:12 t=0.1:5 R=1:3 C=0.5:2
Arrhenius | A*exp(-E/T) | A=2e6 E=4000 | T=280:420
barometric formula | P*exp(-k*h/T) | P=101 k=0.0342 | h=0:12000 T=220:310
Beer-Lambert | a*I*exp(-k*c*d) | a=1 k=0.9 | I=1:10 c=0.1:1.5 d=0.2:2
Richardson | A*T^2*exp(-W/T) | A=120 W=9000 | T=1000:2500
Shockley diode | I*(exp(k*V/T) - 1) | I=1e-9 k=11600 | V=0.005:0.09 T=260:380
Planck | a*f^3/(exp(b*f/T) - 1) | a=2 b=1.4 | f=0.5:8 T=1:3
Fermi-Dirac | a/(1 + exp((E - m)/(k*T))) | a=1 m=5 k=8.6e-5 | E=4.6:5.4 T=600:2000
logistic growth | K/(1 + A*exp(-r*t)) | K=500 A=40 r=0.6 | t=0:15
Gompertz | K*exp(-b*exp(-c*t)) | K=80 b=5 c=0.35 | t=0:16
normal density | a*exp(-b*(x/s)^2)/s | a=0.399 b=0.5 | x=-3:3 s=1:3
Gaussian line | A*exp(-((x - m)/w)^2) + B | A=7 m=532 w=4 B=1 | x=515:550
Maxwell's speeds | a*v^2*exp(-b*v^2/T)/T^1.5 | a=1.6e-4 b=0.0017 | v=50:1100 T=200:600
Bateman | A*(exp(-k*t) - exp(-q*t)) | A=12 k=0.15 q=1.2 | t=0.1:20
Weibull | a*(1 - exp(-(t/s)^k)) | a=1 s=40 k=2.3 | t=2:90
Yukawa | g*exp(-k*m*r)/r | g=3 k=1 | m=0.3:1.5 r=0.4:3
Morse | D*(1 - exp(-a*(r - r0)))^2 | D=4.7 a=1.9 r0=0.74 | r=0.4:3
von Bertalanffy | W*(1 - exp(-k*t))^3 | W=900 k=0.3 | t=0.5:15
Ricker | a*S*exp(-b*S) | a=4 b=0.01 | S=5:400
diffusion from a point | a*exp(-b*x^2/(D*t))/sqrt(D*t) | a=0.282 b=0.25 | x=0.1:3 D=0.5:2 t=0.5:3
Nernst | E - k*T*log(Q) | E=0.34 k=8.6e-5 | T=270:370 Q=0.01:50
isothermal work | R*n*T*log(b*V/U) | R=8.314 b=1 | n=1:4 T=250:500 V=3:9 U=1:3
rocket equation | a*u*log(1 + b*f/m) | a=1 b=1 | u=2000:4500 f=5:90 m=2:12
Shannon's capacity | a*B*log(1 + b*S/N) | a=1.443 b=1 | B=1:10 S=0.5:20 N=0.5:3
wind profile | k*u*log(z/z0) | k=2.44 z0=0.03 | u=0.2:0.9 z=0.5:40
coaxial capacitance | k*L/log(c*b/a) | k=5.56e-11 c=1 | L=1:5 b=4:9 a=1:2.5
projectile's range | k*v^2*sin(w*h) | k=0.102 w=2 | v=5:30 h=0.1:1.4
Malus | a*I*cos(w*h)^2 | a=1 w=1 | I=1:10 h=0:3
Lorentz force | q*(a*E + b*v*sin(w*h)) | a=1 b=1 w=1 | q=1:5 E=1:5 v=1:8 h=0.2:3
damped oscillation | A*exp(-g*t)*cos(w*t + p) | A=3 g=0.25 w=4 p=0.6 | t=0:10
law of cosines | sqrt(k*a^2 + m*b^2 - n*a*b*cos(w*h)) | k=1 m=1 n=2 w=1 | a=1:5 b=1:5 h=0.5:3
Kepler's orbit | k*p/(1 + b*s*cos(w*h)) | k=1 b=1 w=1 | p=1:4 s=0.05:0.3 h=0:6.28
Snell | k*arcsin(b*sin(w*h)/n) | k=1 b=1 w=1 | h=0.1:1.4 n=1.1:2.4
paramagnet | a*n*tanh(b*B/T) | a=1 b=0.67 | n=1:5 B=0.2:8 T=1:5
alternating voltage | a*V*sin(w*f*t) | a=1 w=6.283 | V=1:10 f=0.5:1.5 t=0:2
"""

_FRESH = """
Hagen-Rubens | a - b*sqrt(w/s) | a=1 b=0.2 | w=1:9 s=2:20
Debye-Hueckel | -A*z^2*sqrt(I)/(1 + B*sqrt(I)) | A=0.51 B=1.3 | z=1:3 I=0.005:0.8
Butler-Volmer | a*j*sinh(b*V/T) | a=2 b=5800 | j=1:5 V=0.01:0.15 T=270:350
Paschen | B*p*d/log(A*p*d) | B=365 A=3.3 | p=1:10 d=0.8:5
Henderson-Hasselbalch | k + b*log(A/H) | k=4.76 b=0.434 | A=0.01:1 H=0.01:1
sound level | a*log(b*P/r^2) | a=4.343 b=8e10 | P=0.1:10 r=1:50
Bragg | k*arcsin(b*w/d) | k=57.3 b=0.5 | w=0.7:2.3 d=1.3:4
phase of a filter | k*arctan(b*w*L/R) | k=1 b=1 | w=50:900 L=0.05:0.5 R=20:100
double slit | a*I*cos(b*d*z/w)^2 | a=4 b=3.14 | I=1:3 d=1:2 z=0:2 w=0.5:1
standing wave | a*A*sin(k*x)*cos(w*t) | a=2 k=2.2 w=5 | A=1:3 x=0:4 t=0:2
beats | a*sin(w*t) + b*sin(v*t) | a=1 b=0.7 w=9 v=10.5 | t=0:8
ocean waves | sqrt(g*k*tanh(b*k*h)) | g=9.81 b=1 | k=0.05:1 h=0.5:6
falling with drag | a*v*tanh(g*t/v) | a=1 g=9.81 | v=20:60 t=0.5:12
catenary | k*a*cosh(b*x/a) | k=1 b=1 | a=1:3 x=-3:3
Schwarzschild clock | a*t*sqrt(1 - b*M/r) | a=1 b=2.95 | t=1:5 M=1:3 r=10:30
Eyring | a*T*exp(-b*H/T) | a=2e10 b=120 | T=280:400 H=10:18
effusion of a mixture | a*P*A/sqrt(m*T) | a=0.4 | P=1:9 A=1:3 m=2:44 T=200:500
Fresnel reflection | k*((n - a*m)/(n + b*m))^2 | k=1 a=1 b=1 | n=1.3:4 m=1:1.5
compound interest | a*P*(1 + b*r)^12 | a=1 b=1 | P=1:9 r=0.01:0.25
Herschel-Bulkley | s + K*g^n | s=12 K=3.5 n=0.58 | g=0.2:200
Vogel-Fulcher | A*exp(B/(T - T0)) | A=0.03 B=500 T0=150 | T=220:400
Elovich | a*log(1 + b*t) | a=0.8 b=0.6 | t=0.2:60
Malus with an offset | a*I*cos(w*h - v*g)^2 | a=1 w=1 v=1 | I=1:5 h=0:3 g=0:2
thermal wave | a*exp(-k*z)*cos(w*t - q*z) | a=8 k=0.5 w=2 q=0.5 | z=0:4 t=0:6
"""
"""Written after the others, so they have shaped the search least."""


class Law(NamedTuple):
    name: str
    formula: str
    constants: dict[str, float]
    ranges: dict[str, tuple[float, float]]


def _law(line):
    name, formula, constants, ranges = (part.strip() for part in line.split("|"))
    constants, ranges = (dict(pair.split("=") for pair in text.split()) for text in (constants, ranges))
    return Law(
        name,
        formula,
        {key: float(value) for key, value in constants.items()},
        {key: tuple(map(float, span.split(":"))) for key, span in ranges.items()},
    )


LAWS = [_law(line) for line in _TABLE.strip().splitlines()]
_ORDER = np.random.default_rng(2718).permutation(len(LAWS))
HALVES = {"seen": [LAWS[index] for index in _ORDER[:50]], "unseen": [LAWS[index] for index in _ORDER[50:]]}
FRESH = [_law(line) for line in _FRESH.strip().splitlines()]


def feynman():
    """The equations in up to six variables. Their constants are the units of y and of each predictor."""
    with (REFERENCE_DATA / "laws" / "feynman.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if len(row["ranges"].split()) <= 6]
    return [_in_any_units(**row) for row in rows]


def _in_any_units(name, formula, ranges):
    spans = {key: (float(low), float(high)) for key, low, high in (one.split(":") for one in ranges.split())}
    formula = re.sub(rf"\b({'|'.join(spans)})\b", r"(unit_\1*\1)", formula.replace("ln(", "log("))
    return Law(name, f"unit*({formula})", {"unit": 1.0} | {f"unit_{key}": 1.0 for key in spans}, spans)
