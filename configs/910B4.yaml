# Ascend910B4: half the L2 and half the memory of the 910B3.
format: 1
extends: 910B3
cores:
  clock: {value: 1650 MHz, source: "documented: PROF; INI says 1500"}
l2:
  capacity: {value: 96 MiB, source: "documented: INI"}
  read_bandwidth: {value: 2.505 TB/s, start: 2.45 TB/s, range: [1.75 TB/s, 4.0 TB/s], source: fitted}
  write_bandwidth: {value: 1.9 TB/s, source: "assumed: half of INI's 3.8 TB/s, as PROF's total is half the 910B1's"}
hbm:
  capacity: {value: 32 GiB, source: "documented: INI"}
  bandwidth: {value: 0.8 TB/s, source: "documented: PROF"}
