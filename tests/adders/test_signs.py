import numpy as np

from tests.adders.graphs import has_double_negative, matrix_of, random_graph
from twncc.adders.graph import AdderGraph
from twncc.adders.signs import push_signs

GRAPHS = [random_graph(np.random.default_rng(seed)) for seed in range(500)]


def test_the_function_is_kept_and_no_row_subtracts_two_operands_from_nothing():
    for graph in GRAPHS:
        pushed, negated = push_signs(graph)
        assert np.array_equal(matrix_of(pushed), matrix_of(graph))
        assert not negated
        assert not has_double_negative(pushed)
        assert pushed.negations <= len(graph.outputs)


def test_free_outputs_leave_no_negation_and_cost_nothing():
    for graph in GRAPHS:
        pushed, negated = push_signs(graph, free_outputs=True)
        expected = matrix_of(graph)
        expected[:, list(negated)] *= -1
        assert np.array_equal(matrix_of(pushed), expected)
        assert pushed.negations == 0
        assert pushed.adders <= graph.adders
        assert pushed.depth <= graph.depth


def test_a_sign_is_pushed_back_into_a_subtraction():
    rows = [[(0, 1), (1, -1)], [(2, 1), (3, 1)], [(4, -1), (5, -1)]]
    pushed, _ = push_signs(AdderGraph.from_rows(4, rows, [6]))
    assert pushed.to_rows() == [[(1, 1), (0, -1)], [(2, 1), (3, 1)], [(4, 1), (5, -1)]]


def test_an_output_gives_up_the_path_that_another_needs():
    # The first output would hold a - b, but can do with c + d; the second needs b - a.
    rows = [[(0, 1), (1, -1)], [(2, 1), (3, 1)], [(4, 1), (5, 1)], [(4, -1), (5, -1)]]
    pushed, _ = push_signs(AdderGraph.from_rows(4, rows, [6, 7]))
    assert (pushed.negations, pushed.adders, pushed.depth) == (0, 4, 2)


def test_a_negation_takes_the_place_of_a_delay():
    rows = [[(0, -1), (1, -1)], [(2, 1)], [(3, 1), (4, -1)]]
    pushed, _ = push_signs(AdderGraph.from_rows(3, rows, [5]))
    assert pushed.to_rows() == [[(0, 1), (1, 1)], [(2, -1)], [(4, 1), (3, -1)]]
