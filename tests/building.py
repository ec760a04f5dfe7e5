"""Small kernels for the tests of the builder and the checker."""

from perfmodel import Kernel, check_kernel


def kinds(kernel):
    return {hazard.kind for hazard in check_kernel(kernel)}


def busy_cycles(report, pipe):
    """Of the one vector core at work. A report averages over it and its idle twin."""
    return 2 * report.pipes[pipe].busy_us * report.hw.cores.clock


def then(body, first, second):
    body.set_flag(first, second)
    body.wait_flag(first, second)


def through_ub(function, sources, results, hw="950PR"):
    """Loads x0, x1..., applies a vector function, and stores y0, y1... Each is (shape, type)."""
    kernel = Kernel(hw)
    body, inputs, outputs = kernel.vector(0), [], []
    for index, (shape, dtype) in enumerate(sources):
        inputs.append(kernel.buffer(f"in{index}", "UB", shape, dtype)[0])
        body.copy(inputs[-1], kernel.tensor(f"x{index}", shape, dtype)[0])
    for index, (shape, dtype) in enumerate(results):
        outputs.append(kernel.buffer(f"out{index}", "UB", shape, dtype)[0])
    then(body, "mte2", "vector")
    body.vector(function, outputs, *inputs)
    then(body, "vector", "mte3")
    for index, (shape, dtype) in enumerate(results):
        body.copy(kernel.tensor(f"y{index}", shape, dtype, role="output")[0], outputs[index])
    return kernel


class Tile:
    """The steps of one tile's matmul, for a test to take or leave out."""

    def __init__(self, dtype="fp16", sums="fp32", cores=1, side=32, **tensor_a):
        self.kernel = kernel = Kernel(cores=cores)
        shape = (side, side)
        self.a = kernel.tensor("a", **{"shape": shape, "dtype": dtype, **tensor_a})
        self.b = kernel.tensor("b", shape, dtype)
        self.c = kernel.tensor("c", shape, sums, role="output")
        self.l1_a, self.l1_b = (kernel.buffer(f"l1_{x}", "L1", shape, dtype) for x in "ab")
        self.l0a, self.l0b = (kernel.buffer(name, name, shape, dtype) for name in ("l0a", "l0b"))
        self.l0c = kernel.buffer("l0c", "L0C", shape, sums)
        self.core = kernel.cube()

    def load(self, a=True, b=True):
        for source, tensor, buffer in ((a, self.a, self.l1_a), (b, self.b, self.l1_b)):
            if source:
                self.core.copy(buffer[0], tensor[0] if source is True else source)
        then(self.core, "mte2", "mte1")
        return self

    def to_l0(self):
        self.core.copy(self.l0a[0], self.l1_a[0])
        self.core.copy(self.l0b[0], self.l1_b[0])
        then(self.core, "mte1", "cube")
        return self

    def multiply(self, c=None, a=None, b=None, init=True):
        self.core.mmad(c or self.l0c[0], a or self.l0a[0], b or self.l0b[0], init)
        then(self.core, "cube", "fixpipe")
        return self

    def store(self, to=None, **options):
        self.core.fixpipe(to or self.c[0], self.l0c[0], **options)
        return self.kernel
