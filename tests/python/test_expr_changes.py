"""A change in place to an expression, or to a view of it, is kept or else is an error."""

import numpy as np
import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

import test_expr  # noqa: E402
from test_expr import close  # noqa: E402

scene = test_expr.scene


def test_an_assignment_is_kept(scene):
    *_, m, rows = scene
    m[:, 0], rows[:, 0] = 7, 7
    close(ew.evaluate(m * 2), rows * 2)


def test_operators_in_place_without_a_rule_reach_every_name(scene):
    *_, m, rows = scene
    alias = m = m.detach()
    m %= 0.7
    m //= 0.2
    close(ew.evaluate(alias), rows.detach() % 0.7 // 0.2)


def test_truth_values_change_in_place_too(scene):
    *_, m, rows = scene
    alias = mask = m > 0
    mask &= m < 1
    mask |= m < -1
    mask ^= m > 0.5
    close(ew.evaluate(alias), ((rows > 0) & (rows < 1) | (rows < -1)) ^ (rows > 0.5))
    with torch.no_grad(), pytest.raises(ew.ArgumentError, match="under no_grad"):
        m.mul_(2)


def test_changes_that_it_cannot_follow_are_errors(scene):
    g, _, x, m, _ = scene
    view = m.view(-1, 6)
    m += 1
    with pytest.raises(ew.ArgumentError, match="another view"):
        ew.evaluate(view)
    with torch.no_grad():
        x.mul_(2)
    with pytest.raises(ew.ArgumentError, match=r"\[9, 2, 3\] was changed in place"):
        ew.aggregate(m)


@pytest.mark.parametrize(
    "view_of",
    [lambda m: m.data, lambda m: m.permute(0, 2, 1), lambda m: m[:, :, ::2], lambda m: m.mT],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_change_beside_a_view_without_a_rule_is_an_error(scene, view_of, order):
    m = scene[3].detach() * 2
    changed, other = (m, view_of(m))[::order]
    changed += 1
    with pytest.raises(ew.ArgumentError, match="another view"):
        ew.evaluate(other)


@pytest.mark.parametrize(
    "view_of", [lambda m: m[1], lambda m: m.view(-1), lambda m: m.tensor_split(2, 1)[0]]
)
def test_a_change_through_an_array_that_views_it_is_followed(scene, view_of):
    m, rows = (x.detach() * 2 for x in scene[3:])
    for x in (m, rows):
        view_of(x).add_(1)
    close(ew.evaluate(m * 3), rows * 3)
    with pytest.raises(ew.ArgumentError, match="an array is a view"):
        m += 1


def test_a_copy_of_the_rows_changes_alone(scene):
    *_, m, rows = scene
    picked = m[:, [1, 0]]
    m += 1
    picked *= 2
    close(ew.evaluate(m + picked), rows + 1 + 2 * rows[:, [1, 0]])
    with pytest.raises(ew.ArgumentError, match="register_hook needs an array"):
        m.register_hook(print)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.sort(axis=1),
        lambda m: m.fill(2),
        lambda m: np.copyto(m, m + 1),
        lambda m: np.putmask(m, m > 2, 0),
        lambda m: np.add.at(m, [0, 0], 1),
        lambda m: np.clip(m, 2, 3, m),
    ],
)
def test_numpys_changes_in_place_are_kept(change):
    x = np.array([[2.0, 1], [4, 3]])
    m, rows = ew.at_src(ew.Graph.from_coo([0, 1, 1], [1, 0, 1], 2), x), x[[0, 1, 1]]
    change(m)
    change(rows)
    assert ew.evaluate(m).tolist() == rows.tolist() != x[[0, 1, 1]].tolist()


def test_an_assignment_leaves_what_was_made_before_it():
    x = np.array([[1.0, 2], [3, 4]])
    m = np.cumsum(ew.at_src(ew.Graph.from_coo([0, 1, 1], [1, 0, 1], 2), x), 1)
    twice = m * 2
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(m)[0] = 9
    np.array(m)[0] = 9
    m[:, 0] = 0
    assert ew.evaluate(twice + m).tolist() == [[2, 9], [6, 21], [6, 21]]


@pytest.mark.parametrize("is_boolean", [False, True])
def test_a_change_to_rows_that_cannot_stand_for_it_is_an_error(scene, is_boolean):
    m, rows = [x > 0 if is_boolean else x.log() for x in scene[3:]]
    with torch.set_grad_enabled(is_boolean):
        view = m.permute(2, 1, 0)
    close(ew.evaluate(m), rows, equal_nan=True)
    view[0, 0, 0] = not rows[0, 0, 0] if is_boolean else 99
    with pytest.raises(ew.ArgumentError, match="changed in place"):
        ew.evaluate(m)


@pytest.mark.parametrize("is_boolean", [False, True])
def test_a_change_through_an_array_leaves_no_other_view_behind(scene, is_boolean):
    m, rows = [x > 0 if is_boolean else x for x in scene[3:]]
    earlier, array = m.unsqueeze(1), m.permute(2, 1, 0)
    close(ew.evaluate(earlier), rows.unsqueeze(1))
    array[0, 0, 0] = not rows[0, 0, 0] if is_boolean else 99
    with pytest.raises(ew.ArgumentError, match="changed in place"):
        ew.evaluate(earlier)
