"""Causal flash attention for one head, in bf16, on the Ascend950. docs/attention.md explains it."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from perfmodel import Channel, InputError, Kernel, Ring, Span

SIDE = 128  # the queries of a task, the keys of a block, and the head's width
HALF = SIDE // 2  # the queries of one vector core


def attention_kernel(length: int, depth: int = 4, cores: int = 32) -> Kernel:
    """o = softmax(q · kᵀ / √128) · v, with `depth` blocks in flight. At 1, every slot is single."""
    if length < 1 or length % SIDE or depth not in range(1, 6):
        raise InputError(f"length = {length}, depth = {depth}: must be n × {SIDE}, and 1 to 5")
    kernel, tasks = Kernel("950PR", cores), np.arange(length // SIDE)
    x = declare(kernel, length, depth)
    queues = {kernel.cube: x.cube_rings, kernel.vector: x.vector_rings}
    for new_body, rings in queues.items():
        for queue in (*rings, x.scores, x.weights, x.increments):
            queue.open(new_body())
    cube_task(kernel.cube(tasks % cores), x, tasks, depth)
    for half in range(2):
        vector_task(kernel.vector(2 * (tasks % cores) + half), x, tasks, depth, half * HALF)
    for new_body, rings in queues.items():
        for queue in (*rings, x.scores, x.weights, x.increments):
            queue.drain(new_body())
    return kernel


def declare(kernel, length, depth):
    x, tile, two = SimpleNamespace(), (SIDE, SIDE), min(depth, 2)
    x.q, x.k, x.v = (kernel.tensor(name, (length, SIDE), "bf16") for name in "qkv")
    x.o = kernel.tensor("o", (length, SIDE), "bf16", role="output")
    x.l1_p = kernel.buffer("l1_p", "L1", tile, "bf16", depth)
    # Two pipes have 8 flags between them, which at depth 5 leaves one for Q.
    for name, slots in (("k", two), ("q", min(two, 8 - two - depth)), ("v", depth)):
        setattr(x, f"l1_{name}", kernel.buffer(f"l1_{name}", "L1", tile, "bf16", slots))
        setattr(x, f"{name}_ring", Ring(kernel, "mte2", "mte1", slots))
    x.l0a, x.l0b = (kernel.buffer(name, name, tile, "bf16", two) for name in ("l0a", "l0b"))
    x.l0c = kernel.buffer("l0c", "L0C", tile, "fp32", min(depth, 4))
    x.l0_ring = Ring(kernel, "mte1", "cube", two)
    x.l0c_ring = Ring(kernel, "cube", "fixpipe", min(depth, 4))
    x.cube_rings = (x.q_ring, x.k_ring, x.v_ring, x.l0_ring, x.l0c_ring)

    x.s = kernel.buffer("s", "UB", (SIDE, HALF), "fp32", two)  # keys × queries
    x.p = kernel.buffer("p", "UB", (SIDE, HALF), "bf16", two, layout="NZ")  # as L1 wants it
    x.increment = kernel.buffer("increment", "UB", (HALF, SIDE), "fp32", two)
    x.total = kernel.buffer("total", "UB", (HALF, SIDE), "fp32")
    x.out = kernel.buffer("out", "UB", (HALF, SIDE), "bf16", two)
    # Each query's maximum, its sum, and its factor for each block in flight: as rows, or columns.
    x.row = kernel.buffer("row", "UB", (1, HALF), "fp32", 2 + depth)
    x.column = kernel.buffer("column", "UB", (HALF, 1), "fp32", 2 + depth, address=x.row.address)
    x.p_ring, x.out_ring = x.vector_rings = [Ring(kernel, "vector", "mte3", two) for _ in range(2)]

    x.scores = Channel(kernel, "fixpipe", "vector", two)
    x.weights = Channel(kernel, "mte3", "mte1", depth)
    x.increments = Channel(kernel, "fixpipe", "vector", two)
    return x


def cube_task(core, x, tasks, depth):
    """The scores run `depth - 1` blocks ahead of the increments."""
    blocks, top = core.argument(tasks + 1), core.argument(tasks * SIDE)

    def load(ring, buffer, tensor, first):
        core.copy(buffer[ring.acquire(core)], tensor[Span(first, SIDE), :])
        ring.publish(core, wait=False)

    def multiply(slot, channel, halves):
        x.l0_ring.publish(core)
        sums = x.l0c[x.l0c_ring.acquire(core)]
        core.mmad(sums, x.l0a[slot], x.l0b[slot], init=True)
        x.l0_ring.release(core)
        x.l0c_ring.publish(core)
        half = halves[channel.acquire(core)]
        core.fixpipe(half, sums, second=half)
        channel.publish(core)
        x.l0c_ring.release(core)

    def score(block):  # Sᵀ = K · Qᵀ
        with core.when(block < blocks):
            load(x.k_ring, x.l1_k, x.k, block * SIDE)
            load(x.v_ring, x.l1_v, x.v, block * SIDE)
            slot = x.l0_ring.acquire(core)
            core.copy(x.l0b[slot], queries, transpose=True)
            core.copy(x.l0a[slot], x.l1_k[x.k_ring.receive(core)])
            x.k_ring.release(core)
            multiply(slot, x.scores, x.s)

    load(x.q_ring, x.l1_q, x.q, top)
    queries = x.l1_q[x.q_ring.receive(core)]
    for block in range(depth - 1):
        score(block)
    for step in core.repeat(blocks, 1):
        score(step.offset + depth - 1)
        slot = x.l0_ring.acquire(core)  # P · V
        core.copy(x.l0a[slot], x.l1_p[x.weights.receive(core)], transpose=True)
        x.weights.release(core)
        core.copy(x.l0b[slot], x.l1_v[x.v_ring.receive(core)])
        x.v_ring.release(core)
        multiply(slot, x.increments, x.increment)
    x.q_ring.release(core)


def softmax(s, most, total, visible=None):
    """One block's weights; each query's new maximum and sum; and its factor for earlier blocks."""

    def scaled():  # in each of two passes, since the registers cannot hold a block
        return s * SIDE**-0.5 if visible is None else np.where(visible, s * SIDE**-0.5, -np.inf)

    new = np.maximum(most, scaled().max(axis=0, keepdims=True))
    p, factor = np.exp(scaled() - new), np.exp(most - new)
    return p, new, factor * total + p.sum(axis=0, keepdims=True), factor


def vector_task(core, x, tasks, depth, first_query):
    """Round r computes the weights of block r, and adds the increment of block r - depth + 1."""
    blocks, top = core.argument(tasks + 1), core.argument(tasks * SIDE + first_query)
    visible = np.arange(SIDE)[:, np.newaxis] <= first_query + np.arange(HALF)
    most, sums, total = x.row[0], x.row[1], x.total[0]
    core.vector(lambda: (-np.inf, 0, 0), (most, sums, total))
    for step in core.repeat(blocks + depth - 1, 1):
        with core.when(step.offset < blocks):
            p, s = x.p[x.p_ring.acquire(core)], x.s[x.scores.receive(core)]
            results = (p, most, sums, x.row[2 + step.offset % depth])
            with core.when(step.offset < blocks - 1):
                core.vector(softmax, results, s, most, sums)
            with core.when(step.offset == blocks - 1):  # the block on the diagonal
                core.vector(partial(softmax, visible=visible), results, s, most, sums)
            x.scores.release(core)
            x.p_ring.publish(core)
            core.copy(x.l1_p[x.weights.acquire(core), :, Span(first_query, HALF)], p)
            x.weights.publish(core)
            x.p_ring.release(core)
        with core.when(step.offset >= depth - 1):
            factor = x.column[2 + (step.offset + 1) % depth]
            increment = x.increment[x.increments.receive(core)]
            core.vector(lambda o, factor, more: o * factor + more, total, total, factor, increment)
            x.increments.release(core)
    out = x.out[x.out_ring.acquire(core)]
    core.vector(np.divide, out, total, x.column[1])
    x.out_ring.publish(core)
    core.copy(x.o[Span(top, HALF), :], out)
    x.out_ring.release(core)
