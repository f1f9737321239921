import numpy as np
import pytest
from scipy import special, stats

from thoraxai.statistics.analysis import analyse
from thoraxai.statistics.study import Study
from thoraxai.statistics.tables import model_warnings, odds_table, p_text, table1
from thoraxai.statistics.univariate import Method, differences
from thoraxai.statistics.variables import Variable


def study_of(outcome, *variables):
    return Study("Stage", ("I", "II"), np.asarray(outcome, bool), variables)


def counted(*pairs):
    """A study of one categorical variable, from each level's count in the two groups."""
    cells = np.repeat(np.arange(2 * len(pairs)), np.ravel(pairs))
    return study_of(cells % 2, Variable("x", cells // 2 * 1.0, tuple("abcdef"[: len(pairs)])))


def measured(first, second):
    outcome = np.repeat([0, 1], [len(first), len(second)])
    return study_of(outcome, Variable("x", np.concatenate([first, second])))


def normal(mean, sd, size):
    return mean + sd * stats.zscore(stats.norm.ppf((np.arange(size) + 0.5) / size), ddof=1)


def with_variables(study, **columns):
    added = (Variable(name, values) for name, values in columns.items())
    return study_of(study.outcome, *study.variables, *added)


@pytest.mark.parametrize(
    ("study", "method", "p"),
    [
        (counted((45, 42), (21, 18), (18, 30)), Method.CHI_SQUARE, 0.209),
        (counted((70, 71), (14, 19)), Method.CHI_SQUARE, 0.455),
        (measured(normal(118.45, 48.53, 84), normal(121.14, 48.18, 90)), Method.STUDENT, 0.714),
        (measured(normal(37.12, 22.49, 84), normal(27.88, 19.66, 90)), Method.STUDENT, 0.004),
    ],
    ids=["shape", "calcification", "operation time", "enhancement"],
)
def test_the_papers_p_values(study, method, p):
    (test,) = differences(study)
    assert (test.method, round(test.p, 3)) == (method, p)


def test_small_expected_counts_get_fishers_test():
    (tea,) = differences(counted((3, 1), (1, 3)))
    assert (tea.method, tea.p) == (Method.FISHER, pytest.approx(34 / 70))
    # Of the 20 ways to draw three of these six, 12 split the pairs 2, 1 and 0.
    (wide,) = differences(counted((2, 0), (1, 1), (0, 2)))
    assert (wide.method, wide.p) == (Method.FISHER_SIMULATED, pytest.approx(12 / 20, abs=0.01))


def test_the_shape_of_the_data_chooses_the_test_and_the_summary():
    (skewed,) = table1(analyse(measured(np.exp(normal(0, 1, 41)), np.exp(normal(0.1, 1, 41)))))
    assert (skewed["test"], skewed["first"][:6]) == (Method.MANN_WHITNEY, "1.00 (")
    (spread,) = table1(analyse(measured(normal(50, 5, 40), normal(51, 20, 40))))
    assert (spread["test"], spread["second"]) == (Method.WELCH, "51.0 ± 20.0")


def test_a_significant_p_is_never_shown_as_the_threshold():
    assert [p_text(p) for p in (0.04996, 0.0502, 0.0004)] == ["0.0499", "0.050", "< 0.001"]


def test_odds_ratio_and_auc_of_a_two_by_two_table():
    analysis = analyse(counted((60, 30), (20, 50)))
    (row,) = odds_table(analysis)
    woolf = 5 * np.exp(np.array([-1, 1]) * 1.959964 * np.sqrt(1 / 60 + 1 / 30 + 1 / 20 + 1 / 50))
    assert row["contrast"] == "b vs a"
    assert [row["odds_ratio"], row["low"], row["high"]] == pytest.approx([5, *woolf])
    assert analysis.curves[0].auc.mean == pytest.approx((60 / 80 + 50 / 80) / 2, abs=0.001)


def test_adjusting_removes_confounding():
    # The odds ratio is 2 within each sex, and 5.1 overall.
    cells = np.repeat(np.arange(8), [80, 20, 20, 10, 10, 20, 20, 80])
    exposed = Variable("x", cells // 2 % 2 * 1.0, ("no", "yes"))
    study = study_of(cells % 2, Variable("sex", cells // 4 * 1.0, ("female", "male")), exposed)
    assert odds_table(analyse(study))[0]["odds_ratio"] == pytest.approx(2)
    crude = analyse(study_of(study.outcome, exposed))
    assert odds_table(crude)[0]["odds_ratio"] == pytest.approx(90 * 90 / (40 * 40))


def test_a_measurement_in_the_thousands_has_its_odds_ratio_per_thousand():
    random = np.random.default_rng(0)
    ldh = random.normal(9000, 2000, 1000)
    outcome = random.random(1000) < special.expit(np.log(2) * (ldh - 9000) / 1000)
    (row,) = odds_table(analyse(study_of(outcome, Variable("ldh", ldh))))
    assert (row["contrast"], row["odds_ratio"]) == ("per 1000", pytest.approx(2, rel=0.1))


@pytest.mark.parametrize(
    ("study", "reason"),
    [
        (measured(normal(0, 1, 30), normal(9, 1, 30)), "separation"),
        (counted((40, 25), (0, 15)), "separation"),
        (measured(normal(0, 1, 40), normal(2, 1, 4)), "4 patients in the smaller group"),
    ],
)
def test_no_odds_ratio_where_there_is_no_sound_one(study, reason):
    analysis = analyse(study)
    assert (odds_table(analysis), analysis.curves) == ([], ())
    assert reason in analysis.not_in_model["x"]


def test_variables_that_separate_only_together():
    study = measured(normal(0, 1, 40), normal(1.5, 1, 40))
    other = np.where(study.outcome, 1.5, -1.5) - study.variables[0].values
    analysis = analyse(with_variables(study, other=other))
    (reason,) = analysis.not_in_model.values()
    assert reason.startswith("with the other variables, it tells the groups apart")
    assert len(odds_table(analysis)) == 1


def test_a_rare_level_in_one_group_leaves_the_other_odds_ratios_right():
    analysis = analyse(counted((60, 30), (20, 50), (0, 6)))
    (row,) = odds_table(analysis)
    assert (row["odds_ratio"], row["patients"]) == (pytest.approx(5), 160)
    assert "'c' occurs in one group only" in model_warnings(analysis)[0]


def test_one_size_in_two_units_enters_once():
    study = measured(normal(50, 20, 60), normal(65, 20, 60))
    analysis = analyse(with_variables(study, cm=(study.variables[0].values / 10).round(1)))
    (reason,) = analysis.not_in_model.values()
    assert "collinearity" in reason
    assert len(odds_table(analysis)) == 1


def test_missing_values_leave_the_counts_and_the_model():
    study = counted((70, 30), (20, 50))
    study.variables[0].values[:10] = np.nan
    analysis = analyse(study)
    variable, first_level, _ = table1(analysis)
    assert (variable["n_first"], first_level["first"]) == (80, "60 (75.0)")
    assert odds_table(analysis)[0]["odds_ratio"] == pytest.approx(5)
    assert model_warnings(analysis) == ["Patients left out of the model for a missing value: 10."]


def test_cross_validation_sees_through_variables_chosen_from_noise():
    random = np.random.default_rng(0)
    noise = (Variable(f"v{n}", random.integers(0, 2, 120) * 1.0, ("a", "b")) for n in range(100))
    in_sample, held_out = analyse(study_of(np.arange(120) % 2, *noise)).curves
    assert in_sample.auc.low > 0.6
    assert held_out.auc.low < 0.5
