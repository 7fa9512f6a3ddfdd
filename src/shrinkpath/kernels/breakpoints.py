"""The line search of a convex, piecewise linear function: a weighted quantile of its breakpoints, in one pass."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import Ints, Vector, helper


class Breakpoints(NamedTuple):
    """A heap of the nearest breakpoints that together turn the slope upward, with the furthest on top."""

    steps: Vector
    rises: Vector  # what passing each one adds to the slope
    labels: Ints


@helper
def _place(heap: Breakpoints, position: int, step: float, rise: float, label: int) -> None:
    heap.steps[position] = step
    heap.rises[position] = rise
    heap.labels[position] = label


@helper
def _push(heap: Breakpoints, size: int, step: float, rise: float, label: int) -> None:
    position = size
    while position > 0 and heap.steps[(position - 1) >> 1] < step:
        parent = (position - 1) >> 1
        _place(heap, position, heap.steps[parent], heap.rises[parent], heap.labels[parent])
        position = parent
    _place(heap, position, step, rise, label)


@helper
def _pop(heap: Breakpoints, last: int) -> None:
    position = 0
    while 2 * position + 1 < last:
        child = 2 * position + 1
        if child + 1 < last and heap.steps[child + 1] > heap.steps[child]:
            child += 1
        if heap.steps[child] <= heap.steps[last]:
            break
        _place(heap, position, heap.steps[child], heap.rises[child], heap.labels[child])
        position = child
    _place(heap, position, heap.steps[last], heap.rises[last], heap.labels[last])


@helper
def search(distances: Vector, speeds: Vector, weights: Vector, slope: float, slowest: float, heap: Breakpoints) -> int:
    """Fill the heap with the breakpoints up to the minimum, and count them; 0 if the function falls for ever.

    The function starts with this negative slope. Term i reaches its kink after distances[i] / speeds[i], and then
    adds weights[i] × speeds[i] to the slope. Speeds up to `slowest` are rounding error.
    """
    size = 0
    furthest = np.inf
    for i in range(distances.size):
        speed = speeds[i]
        if distances[i] < furthest * speed and speed > slowest and weights[i] > 0.0:
            rise = weights[i] * speed
            _push(heap, size, distances[i] / speed, rise, i)
            size += 1
            slope += rise
            while size > 1 and slope >= heap.rises[0]:
                slope -= heap.rises[0]
                size -= 1
                _pop(heap, size)
            if slope >= 0.0:
                furthest = heap.steps[0]
    return size if slope >= 0.0 else 0
