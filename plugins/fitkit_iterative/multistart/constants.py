"""The numbers that steer the search, each with its reason.

They were set against `tests/benchmarks/study_search.py` and `study_unseen.py`. The shares in which each kind
of value is drawn stand beside the draws, where they can be read as distributions.
"""

# Comparing minima, in chi-square.
DECISIVE = 10.0
"""By which a minimum must beat that of the user's start: odds of about 150 to 1."""
CLOSE = 4.0
"""Within which another curve fits about as well: two standard errors."""
SAME = 1e-3
"""Within which two descents have reached one minimum."""
WORTH_MENTION = 25.0
"""Five standard errors: what a set-aside curve must gain to be mentioned, or a peak away from its top."""
STANDS_OUT = 200.0
"""What each term must explain in a sample, for a larger sample to be needless."""
SAMPLING_ERROR = 40.0
"""By how much a sample, or weights that only mimic the objective, may misjudge two minima."""

# Samples of large data, in points.
SAMPLE = 768
"""Three of the interpreter's blocks, at which a candidate costs about as much as drawing it."""
POINTS_FOR_A_PARAMETER = 10
LARGEST_SAMPLE = 50_000
"""Beyond this a search takes more than seconds."""

# Rounds.
DRAWS = 48
"""Fresh candidates in a round, for each nonlinear parameter."""
REDRAWS = 40
"""Variations of the best fit in a round, for each of its terms."""
STEPS = 40
"""Of a descent in a round, which need only tell one basin from another."""
LAP = 6
"""Steps after which a descent is given up, if at its pace it would not catch up within `LAPS_AHEAD`."""
LAPS_AHEAD = 12
GROWTH, MOST_GROWTH = 1.5, 5.0
"""Each round that brings nothing is this much larger than the last, up to a limit."""
REPEATS = 3
"""Descents to the best minimum, short of which the search goes on for two more rounds each."""
MANY_TERMS = 8
"""Above which fresh draws hardly ever put all in place, so that one term is moved at a time."""
TERM_DRAWS = 8
"""For each term, in a round of such moves."""
MOST_MOVES, CALM_MOVES = 120, 20
"""Rounds of them: in all, and in a row that gain nothing though structure is left."""
MOST_REFINED = 6
"""Minima of a search that are taken on to the problem itself."""
BRIEF_STEPS, FULL_STEPS = 60, 5000
"""Of a descent on the problem itself: enough to compare two minima, and to crawl along any valley."""
DESCENT_WORK = 2_000_000
"""The steps of a full descent times the square of its parameters, by which the time of a step grows."""

# Waves.
MOST_EXCESS = 64
"""How far above pi over the median spacing the frequencies of uneven points are scanned."""
LATTICE_TOLERANCE = 0.05
"""The share of a step by which points may miss a lattice, as printed digits do, and still have aliases."""
WINDOWS = (8, 4, 2)
"""A wave whose frequency drifts is found in an eighth of the range, and followed outwards."""

# Jumps.
JUMP_REACHES = (300.0, 30.0, 30.0, 3.0)
"""How far each try at placing a jump looks, in steps that take it past one point."""

# Curves that can only be called.
THRIFT = 0.6
"""Scales their candidates in a round, as each costs calls in Python."""
COSTLY = 400
"""Python's own calls within one call of the curve, above which fewer candidates are tried."""
FIRST_ALLOWANCE = 10_000_000
"""Of such calls, for a first one that may compile the function: some seconds."""
LEAST_ALLOWANCE = 20_000
"""For any later one: some hundreds of an integrator's steps."""
PATIENCE = 10
"""The multiple of its usual work after which a call is abandoned."""
QUIET_SECONDS = 5.0
"""Before a search first tells of its progress. Time changes nothing else."""
