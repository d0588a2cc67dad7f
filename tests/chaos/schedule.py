"""Which faults strike, in what order, and for how long. A seed fixes all three."""

import itertools
import random
from dataclasses import dataclass

from tests.chaos import faults, neighbours

# For each part, its faults and how many of each there are in a deck. Two faults at once are on different
# parts and strike in this order, as each needs those after it to be up.
_DECK = {
    "neighbour": {
        neighbours.hog_memory: 4,
        neighbours.hog_process_ids: 4,
        neighbours.hog_limited_disk: 4,
        neighbours.hog_whole_disk: 4,
    },
    "agent": {faults.kill_agent: 10, faults.pause_agent: 6, faults.pause_busy_agent: 4},
    "helper": {faults.kill_helper: 6, faults.pause_helper: 5},
    "network": {faults.cut_agents: 8},
    "worker": {faults.kill_worker: 6},
    "master": {faults.kill_master: 16, faults.pause_master: 12},
    "disk": {faults.fill_disk: 10},
    "database": {faults.kill_postgres: 8, faults.pause_postgres: 8, faults.cut_postgres: 8},
    "store": {faults.pause_store: 8, faults.end_store: 2},
    "engine": {faults.kill_docker: 3},
}
# In every other deck, one of each is held alone for this many seconds: past the product's deadline for it.
OUTLASTING = {
    faults.pause_busy_agent: 13,
    faults.cut_agents: 13,
    faults.pause_master: 13,
    faults.pause_postgres: 18,
    faults.cut_postgres: 18,
    faults.pause_store: 23,
}
_SHORT_SECONDS = (0, 0.05, 0.2, 0.5, 1)
_PART_OF = {fault: part for part, each in _DECK.items() for fault in each}


@dataclass(frozen=True)
class Strike:
    faults: tuple
    # The least for which they are held. The bystanders' work may take longer.
    seconds: float

    def __str__(self):
        return " with ".join(each.__name__ for each in self.faults)


def plan(seed, count, *, postgresql):
    """Dealt from shuffled decks, so that a long campaign has every fault in its due share."""
    choices, strikes, cards = random.Random(seed), [], []
    has_long_ones = itertools.cycle([True, False])
    while len(cards) < count:
        lasting = OUTLASTING if next(has_long_ones) else {}
        deck = [
            (fault, lasting.get(fault) if copy == 0 else None)
            for part, each in _DECK.items()
            if postgresql or part != "database"
            for fault, copies in each.items()
            for copy in range(copies)
        ]
        cards += choices.sample(deck, min(len(deck), count - len(cards)))
    while cards:
        fault, seconds = cards.pop(0)
        together = [fault]
        if cards and not seconds and _can_join(fault, *cards[0]) and choices.random() < 0.4:
            together.append(cards.pop(0)[0])
        together.sort(key=list(_PART_OF).index)
        # Each time that a disk is topped up is another chance to break a write at a new place.
        short = choices.choice(_SHORT_SECONDS) + (faults.fill_disk in together)
        strikes.append(Strike(tuple(together), seconds or short))
    return strikes


def _can_join(fault, other, others_seconds):
    """A neighbour must live to be stopped, and its container would die with the engine."""
    parts = {_PART_OF[fault], _PART_OF[other]}
    return not others_seconds and len(parts) == 2 and parts != {"neighbour", "engine"}
