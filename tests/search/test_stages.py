"""Problems that are solved only thanks to one stage of the search."""

from functools import partial

import pytest

from tests.benchmarks import study_stages


@pytest.mark.parametrize(
    ("make", "seed"),
    [
        (partial(study_stages.fault, "chirp"), 5002),
        (study_stages.wild_point, 5062),
        (study_stages.narrow_peak, 5022),
        (study_stages.sparse_counts, 5003),
    ],
    ids=["drift", "past_spike", "all_points", "right_sign"],
)
def test_a_problem_that_a_stage_rescues(make, seed):
    case = make(seed)
    assert case.cost(case.fit()) <= case.target


def test_the_study_names_stages_that_exist():
    assert [stage for stage, (owner, name, _) in study_stages.STAGES.items() if name not in vars(owner)] == []
