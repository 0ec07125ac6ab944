"""The fits that are kept from the engine's choice, since no score can tell what is wrong with them."""

from collections.abc import Sequence

from fitkit_peaks.nesting import fewest_that_draw
from fitkit_peaks.search import Size, best_of

_UNDERSTATED = 1.5
"""A margin on the variance of smoothed noise, whose largest bumps have been fitted as peaks."""


def above_zero(sizes: Sequence[Size]) -> Sequence[Size]:
    """Less those whose baseline sinks below 0, where having none is a rival."""
    most = max((size.count for size in sizes if not size.form.baseline.names), default=-1)
    kept = [size for size in sizes if size.count > most or not size.path.spectrum.sinks(size.fit)]
    # A true baseline may just reach 0, and is not to be replaced by peaks.
    return kept if best_of(kept).count <= best_of(sizes).count else sizes


def above_noise(sizes: Sequence[Size]) -> Sequence[Size]:
    """Less those that follow what the engine has no model of: smoothed noise, or two or three wild points."""
    best = best_of(sizes)
    (path, count), fit = best, best.fit
    spectrum, kept = path.spectrum, sizes
    if spectrum.ends_on_a_spike(fit, (best.penalty - path.penalty(count - 1)) * fit.cost / len(spectrum.x)):
        kept = [size for size in sizes if size.count < count]
    elif fit.is_smoothed and spectrum.leaves_bumps(fit):
        variance = _UNDERSTATED * spectrum.variance_as_peaks(fit)
        clear = min(sizes, key=lambda size: size.fit.cost + variance * size.penalty)
        kept = [size for size in sizes if size.penalty <= clear.penalty]
    return above_noise(kept) if kept and best not in kept else sizes


def unpatched(sizes: Sequence[Size]) -> Sequence[Size]:
    """Less those whose further peaks only make up for the shape of the first few."""
    best = best_of(sizes)
    most = fewest_that_draw(best.path.spectrum, best.fit, (size.fit for size in sizes))
    return [size for size in sizes if size.count <= most] if most else sizes
