# Ascend910B3: the 910B2 with 20 cube cores.
format: 1
extends: 910B2
cores:
  cube: {value: 20, source: "documented: INI"}
