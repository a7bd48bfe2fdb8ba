"""Follows the length of each of the job's lists, under whichever name the job changes it."""

import types
from typing import Any

from . import active, collecting
from .paths import Node
from .sites import Change, Resize
from .variables import Variables, has_variable, job_frames, locals_of


def note_resize(
    variables: Variables, node: Node, place: Any, held: Any, before: int, part: slice | None
) -> None:
    """Learns from a statement that has changed `held`, which had `before` entries."""
    site: Resize = node.site
    restarts = site.change in (Change.MAKES, Change.CLEARS)
    is_known = id(held) in variables.list_places
    place = place if site.change is Change.MAKES else _first_place(variables, held, place, before)
    is_known = is_known and variables.list_places[id(held)] == place
    variables.list_places[id(held)] = place
    node.result = len(held)
    node.target = slot = variables.slot(("length", place))
    in_bytes, last_length = variables.slot(("bytes", slot)), variables.values.get(slot, 0)
    if not restarts:
        node.growth = node.growth or collecting.Growth()
        is_same = variables.lists.get(slot, id(held)) == id(held)
        is_replaced = not (is_same or is_known or site.change is Change.KEEPS)
        has_shrunk = is_same and before < min(last_length, collecting.LONGEST)
        has_moved = node.visits > 1 and part != node.growth.part
        if (is_replaced or has_shrunk or has_moved) and collecting.holds_tensors(held):
            _note_unseen_change(variables, slot)
        if variables.lost_lists.get(slot, -1) >= len(active.loops) - 1:
            node.growth.give_up(held)
        node.growth.note(held, before, part)
    kept = 0 if restarts else min(before, len(held), last_length)
    size = variables.values.get(in_bytes, 0) * kept // max(last_length, 1)
    size += max(len(held) - before, 0) * node.growth.entry_bytes if node.growth else 0
    variables.lists[slot] = variables.remember(held)
    variables.set(slot, len(held))
    variables.set(in_bytes, size)
    variables.stored.add(slot)
    variables.sources.add(slot)


def _note_unseen_change(variables: Variables, slot: int) -> None:
    """If a rare branch may have changed the list, that runs each time. Otherwise it is lost."""
    loop, depth = active.loops[-1], active.depth_since(variables.written_at.get(slot, -1))
    lately = loop.cursor.path.union(*list(loop.tree.last_paths)[-1:])
    rare = [node for node in lately if node.is_rare and depth == loop.depth]
    for node in rare:
        node.changes_list = True
    if not rare:
        variables.lost_lists[slot] = max(variables.lost_lists.get(slot, -1), depth)


def place_of(variables: Variables, site: Resize, owner: Any, frame: types.FrameType) -> Any:
    """The variable that the statement names. None for a parameter, which may be any list."""
    code = frame.f_code
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    place: Any = variables.place(site.target, owner, frame)
    is_parameter = place and place[0] == "local" and site.target.name in parameters
    return None if is_parameter and site.change not in (Change.MAKES, Change.KEEPS) else place


def _first_place(variables: Variables, held: Any, place: Any, before: int) -> Any:
    """A list is known by the first variable that held it. Another may have got its address."""
    place = place or id(held)
    first = variables.list_places.get(id(held), place)
    slot = variables.slot(("length", first))
    if variables.lists.get(slot) == id(held) and variables.values[slot] == before:
        return first
    for frame in job_frames() if first != place and type(first) is tuple else ():
        if has_variable(frame.f_code, *first):
            with locals_of(frame) as names:
                if names.get(first[2]) is held:
                    return first
    return place
