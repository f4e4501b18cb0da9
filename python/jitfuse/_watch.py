"""A plan stands while all that its function may read is as its trace left it."""

from __future__ import annotations

import weakref
from typing import Any

from ._places import Place
from ._reach import places_of

# The places that living plans' own traces changed, such as a count of calls or a lazy value. Other
# traces may change them freely, or two plans that share a count would outdate each other for ever.
_self_changed: weakref.WeakValueDictionary[int, Place] = weakref.WeakValueDictionary()


class Watch:
    """It is made just before a trace."""

    def __init__(self, function: Any, options: list[Any]) -> None:
        self._roots = function, options
        self._places, self._triggers = places_of(function, options)
        others = [reference() for reference in _self_changed.valuerefs()]
        self._others = [place for place in others if place and not place.has_changed()]

    def end_trace(self) -> bool:
        """Says whether there is anything to watch."""
        for place in self._others:
            place.renew()

        self._is_spent = any(place.was_set() for place in self._triggers)
        if changed := {place.identity for place in self._places if place.has_changed()}:
            self._places, _ = places_of(*self._roots)
            _self_changed.update({id(p): p for p in self._places if p.identity in changed})
        del self._roots, self._triggers, self._others
        return self._is_spent or bool(self._places)

    def sees_change(self) -> bool:
        for place in self._places:
            if place.has_changed():
                return True
        return self._is_spent
