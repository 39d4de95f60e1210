"""Which planes of a z stack have been shown, and how a box's ends move."""

import pytest

from napari_activeloc import Box
from napari_activeloc.session.stack_view import StackView, with_planes

BOX = Box(0, 0, 10, 10, z_min=4, z_max=8)


def after_planes(planes, proposals):
    stack = StackView()
    stack.set_stack(20)
    for plane in planes:
        stack.go_to_plane(plane)
        stack.note_drawn(proposals)
    return stack


def test_one_plane_is_not_the_stack():
    assert not after_planes([5], [BOX]).has_shown([BOX])


def test_a_pass_through_the_planes_must_meet_every_proposal():
    assert after_planes([0, 6, 12, 18], [BOX]).has_shown([BOX])
    assert not after_planes([0, 9, 18], [BOX]).has_shown([BOX])


def test_a_later_proposal_under_a_shown_one_is_new():
    stack = after_planes(range(20), [BOX])
    assert not stack.has_shown([BOX, Box(0, 0, 10, 10, z_min=10, z_max=14)])


def test_the_projection_shows_everything():
    stack = after_planes([], [])
    stack.note_drawn([BOX])
    assert stack.has_shown([BOX])


@pytest.mark.parametrize(
    ("ends", "extent"),
    [({"first": 2}, (2, 8)), ({"last": 5}, (4, 6)), ({"first": 11}, (11, 12)), ({"last": 1}, (1, 2))],
)
def test_an_end_moves_to_a_plane(ends, extent):
    assert with_planes(BOX, **ends).z_extent == extent
