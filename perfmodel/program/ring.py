"""Multiple buffering: slots that a producer fills and a consumer empties, with their flags."""

from __future__ import annotations

from perfmodel.errors import InputError
from perfmodel.program.body import Body
from perfmodel.program.control import Counter
from perfmodel.program.kernel import Kernel
from perfmodel.program.scalars import Value


def free_ids(kernel: Kernel, producer: str, consumer: str, unit: bool = False) -> int:
    """The flag ids between two pipes that no ring has taken."""
    return kernel.hw.flags.ids - kernel.flags_taken.get((frozenset((producer, consumer)), unit), 0)


class Ring:
    """A "free" and a "full" flag for each slot, between two pipes of one core."""

    def __init__(
        self, kernel: Kernel, producer: str, consumer: str, slots: int, unit: bool = False
    ) -> None:
        slots = int(slots)
        if slots < 1:
            raise InputError(f"slots = {slots}: a ring needs 1 or more")
        self.producer, self.consumer, self.slots, self.unit = producer, consumer, slots, unit
        self.first_id = kernel.hw.flags.ids - free_ids(kernel, producer, consumer, unit)
        if self.first_id + slots > kernel.hw.flags.ids:
            raise InputError(
                f"{self.first_id + slots} flags are needed between {producer} and {consumer}; "
                f"flags.ids is {kernel.hw.flags.ids}"
            )
        kernel.flags_taken[frozenset((producer, consumer)), unit] = self.first_id + slots
        self.counter = kernel.counter(slots)
        self.received: Counter | None = None

    def open(self, body: Body) -> None:
        """Mark every slot free, before the first use."""
        for id in range(self.first_id, self.first_id + self.slots):
            body.set_flag(self.consumer, self.producer, id, self.unit)

    def drain(self, body: Body) -> None:
        """Take the free flags back, after the last use."""
        for id in range(self.first_id, self.first_id + self.slots):
            body.wait_flag(self.consumer, self.producer, id, self.unit)

    def slot(self, body: Body) -> Value:
        """The slot most recently acquired."""
        return body.current(self.counter)

    def acquire(self, body: Body) -> Value:
        """The producer waits for the next slot to be free."""
        slot = body.advance(self.counter)
        body.wait_flag(self.consumer, self.producer, slot + self.first_id, self.unit)
        return slot

    def publish(self, body: Body, wait: bool = True) -> None:
        """The producer marks the slot full, and the consumer waits for that: at once, or else
        when it comes to `receive` the slot."""
        id = self.slot(body) + self.first_id
        body.set_flag(self.producer, self.consumer, id, self.unit)
        if wait:
            body.wait_flag(self.producer, self.consumer, id, self.unit)

    def receive(self, body: Body) -> Value:
        """A consumer that lags waits for the oldest full slot."""
        self.received = self.received or body.kernel.counter(self.slots)
        slot = body.advance(self.received)
        body.wait_flag(self.producer, self.consumer, slot + self.first_id, self.unit)
        return slot

    def release(self, body: Body) -> None:
        """The consumer marks the slot free: the last acquired, or received if it lags."""
        slot = body.current(self.received or self.counter)
        body.set_flag(self.consumer, self.producer, slot + self.first_id, self.unit)
