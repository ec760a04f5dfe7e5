# Ascend910B4-1: the 910B4's cores with a larger L2 and the second kind of memory.
format: 1
extends: 910B3
cores:
  clock: {value: 1650 MHz, source: "documented: PROF; INI says 1500"}
l2:
  capacity: {value: 168 MiB, source: "documented: INI"}
  read_bandwidth: {value: 3.841 TB/s, start: 3.86 TB/s, range: [2.75 TB/s, 4.7 TB/s], source: fitted}
  write_bandwidth: {value: 3.0 TB/s, source: "assumed: INI's 3.8 TB/s, scaled by PROF's totals"}
hbm:
  capacity: {value: 32 GiB, source: "documented: INI"}
  bandwidth: {value: 1.25 TB/s, source: "documented: PROF"}
  efficiency: {value: 1, start: 0.96, range: [0.6, 1.0], source: fitted}
