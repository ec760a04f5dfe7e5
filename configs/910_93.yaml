# One die of Ascend910_93 (Atlas A3), as in the 9391 and 9392: the 910B1's cores and memory.
format: 1
extends: 910B1
links:
  mesh:
    ranks: {value: 2, source: "documented: SHM, the two dies of a chip"}
    rate: {value: 224 GB/s, source: "documented: MSM; SHM has 270"}
    efficiency: {value: 0.85, range: [0.6, 1.0], source: "assumed: as through the switch"}
  switch:
    ranks: {value: 32, source: "documented: MC2"}
    ports: {value: 7, source: "documented: SHM"}
    rate: {value: 28 GB/s, source: "documented: SHM"}
    efficiency: {value: 0.85, range: [0.7, 1.0], source: "measured: 16 dies gather at 205 GB/s and scatter at 170"}
    engine: {value: ai_cpu, source: "documented: HCCL"}
