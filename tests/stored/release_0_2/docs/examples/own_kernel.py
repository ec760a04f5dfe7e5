"""The tutorial's kernel: C[128,128] = A[128,1024] · B[1024,128] on one cube core."""

from perfmodel import Kernel

M, N, K, STEP = 128, 128, 1024, 128


def matmul_kernel(slots: int = 1, forget: str = "") -> Kernel:
    kernel = Kernel("950PR", cores=1)
    a, b = kernel.tensor("a", (M, K), "fp16"), kernel.tensor("b", (K, N), "fp16")
    c = kernel.tensor("c", (M, N), "fp16", role="output")
    l1_a = kernel.buffer("l1_a", "L1", (M, STEP), "fp16", slots)
    l1_b = kernel.buffer("l1_b", "L1", (STEP, N), "fp16", slots)
    l0_a = kernel.buffer("l0_a", "L0A", (M, STEP), "fp16", slots)
    l0_b = kernel.buffer("l0_b", "L0B", (STEP, N), "fp16", slots)
    l0_c = kernel.buffer("l0_c", "L0C", (M, N), "fp32")

    core = kernel.cube(0)
    for slot in range(slots):  # every slot starts out free
        core.set_flag("mte1", "mte2", slot)
        core.set_flag("cube", "mte1", slot)
    for step, k in enumerate(range(0, K, STEP)):
        slot = step % slots
        if forget != "wait":
            core.wait_flag("mte1", "mte2", slot)
        core.copy(l1_a[slot], a[:, k : k + STEP])
        core.copy(l1_b[slot], b[k : k + STEP, :])
        core.set_flag("mte2", "mte1", slot)

        core.wait_flag("mte2", "mte1", slot)
        core.wait_flag("cube", "mte1", slot)
        core.copy(l0_a[slot], l1_a[slot])
        core.copy(l0_b[slot], l1_b[slot])
        if forget != "set":
            core.set_flag("mte1", "mte2", slot)
        core.set_flag("mte1", "cube", slot)

        core.wait_flag("mte1", "cube", slot)
        core.mmad(l0_c[0], l0_a[slot], l0_b[slot], init=k == 0)
        core.set_flag("cube", "mte1", slot)
    core.set_flag("cube", "fixpipe")
    core.wait_flag("cube", "fixpipe")
    core.fixpipe(c[:, :], l0_c[0])
    for slot in range(slots):  # leave no flag set
        core.wait_flag("mte1", "mte2", slot)
        core.wait_flag("cube", "mte1", slot)
    return kernel
