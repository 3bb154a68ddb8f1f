"""Turns random streaming cases into cases for batch mode."""

from collections.abc import Callable
from functools import wraps
from random import Random

from .vocabulary import Case, Spec, Step


def of(maker: Callable[[Random], Case]) -> Callable[[Random], Case]:
    """Keeps the elements of the maker's cases, and shuffles them."""

    @wraps(maker)
    def make(rng: Random) -> Case:
        case = maker(rng)
        job = case["job"]
        elements = [step for step in case["steps"] if step["type"] == "element"]
        rng.shuffle(elements)
        # Without a key, the elements are dealt to the instances and their outputs interleave.
        is_dealt = job["type"].endswith("process") and not job["keyed"]
        if is_dealt:
            case["unordered"] = True
        elif job["type"] not in ("interval_join", "window_join"):
            elements = without_ties(job, elements)
        return {"batch": True, **case, "steps": elements}

    return make


def without_ties(job: Spec, elements: list[Step]) -> list[Step]:
    """Flink's sort is not stable, so no two elements of one key may have the same timestamp."""
    places: set[tuple[str | None, int]] = set()
    kept = []
    for element in elements:
        place = (element["key"] if job.get("keyed", True) else None, element["ts"])
        if job["type"] == "broadcast_process" and element["input"] == 2:
            kept.append(element)
        elif place not in places:
            places.add(place)
            kept.append(element)
    return kept
