"""A hand-over between a cube core and its vector cores, in either direction."""

from __future__ import annotations

from perfmodel.errors import InputError
from perfmodel.machine.topology import IN_CLUSTER, PIPES_OF, VECTOR_CORE
from perfmodel.program import isa
from perfmodel.program.body import Body
from perfmodel.program.control import Counter
from perfmodel.program.kernel import Kernel
from perfmodel.program.scalars import Value

_VECTOR_PIPES = [isa.PIPES[pipe] for pipe in PIPES_OF[VECTOR_CORE]]


class Channel:
    """Slots that a pipe of one kind of core fills and a pipe of the other kind empties, with a
    "ready" and a "free" signal that count them. The slots may lie in UB, in L1 or in GM.

    A cube core deals with both its vector cores, or only with the `vector_core` that it names.
    """

    def __init__(
        self, kernel: Kernel, producer: str, consumer: str, slots: int, to: str | None = None
    ) -> None:
        if to is None:
            to = "cube" if producer.lower() in _VECTOR_PIPES else "vector"
        if to not in ("cube", "vector"):
            raise InputError(f"to = {to!r}: must be cube or vector")
        if not 1 <= slots <= (most := IN_CLUSTER.pending(kernel.hw)):
            raise InputError(f"slots = {slots}: a signal counts from 1 to {most}")
        self.kernel, self.producer, self.consumer, self.slots = kernel, producer, consumer, slots
        self.to_vector = to == "vector"
        self.ready, self.free = kernel.signal_id(), kernel.signal_id()
        self.counters: dict[int | None, Counter] = {}

    def open(self, body: Body, vector_core: int | None = None) -> None:
        """The consumer marks every slot free, before the first use. The producer does nothing."""
        for _ in range(self.slots * (body.on_vector == self.to_vector)):
            body.signal(self.consumer, self.free, vector_core)

    def drain(self, body: Body, vector_core: int | None = None) -> None:
        """The producer takes the free signals back, after the last use."""
        for _ in range(self.slots * (body.on_vector != self.to_vector)):
            body.wait_signal(self.producer, self.free, vector_core)

    def slot(self, body: Body, vector_core: int | None = None) -> Value:
        """The slot that this core most recently acquired or received."""
        return body.current(self._counter(body, vector_core))

    def acquire(self, body: Body, vector_core: int | None = None) -> Value:
        """The producer waits for the next slot to be free."""
        body.wait_signal(self._pipe(body, "acquire", False), self.free, vector_core)
        return body.advance(self._counter(body, vector_core))

    def publish(self, body: Body, vector_core: int | None = None) -> None:
        """The producer marks its oldest slot ready."""
        body.signal(self._pipe(body, "publish", False), self.ready, vector_core)

    def receive(self, body: Body, vector_core: int | None = None) -> Value:
        """The consumer waits for the next slot to be ready."""
        body.wait_signal(self._pipe(body, "receive", True), self.ready, vector_core)
        return body.advance(self._counter(body, vector_core))

    def release(self, body: Body, vector_core: int | None = None) -> None:
        """The consumer marks its oldest slot free."""
        body.signal(self._pipe(body, "release", True), self.free, vector_core)

    def _pipe(self, body: Body, step: str, consumes: bool) -> str:
        if body.on_vector != (on_vector := self.to_vector == consumes):
            raise InputError(
                f"{step}: from {self.producer} to {self.consumer}, that is a step of a "
                f"{'vector' if on_vector else 'cube'} core"
            )
        return self.consumer if consumes else self.producer

    def _counter(self, body: Body, vector_core: int | None) -> Counter:
        """Each core has a counter to itself, so one serves both ends."""
        peer = None if body.on_vector else vector_core
        if peer not in self.counters:
            self.counters[peer] = self.kernel.counter(self.slots)
        return self.counters[peer]
