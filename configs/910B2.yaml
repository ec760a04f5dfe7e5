# Ascend910B2: the 910B1 at a lower clock.
format: 1
extends: 910B1
cores:
  clock: {value: 1800 MHz, source: "documented: INI"}
hbm:
  bandwidth: {value: 1.75 TB/s, source: "documented: PROF"}
