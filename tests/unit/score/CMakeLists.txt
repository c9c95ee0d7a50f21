rtree_add_tests(
  LABELS unit
  HELPERS evaluation.c local_problem.c
  SUITES
    test_custom.c
    test_equations.c
    test_forests.c
    test_inputs.c
    test_intervals.c
    test_losses.c
    test_objectives.c
    test_polynomial.c
    test_random.c
    test_survival.c
)
