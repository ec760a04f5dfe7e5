# Ascend950DT with 32 cube cores: the 950PR's dies on faster memory.
format: 1
extends: 950PR
hbm:
  capacity: {value: 96 GiB, source: "documented: INI"}
  bandwidth: {value: 4.0 TB/s, source: "documented: WP"}
  efficiency: {value: 0.6824, start: 0.73, range: [0.63, 0.9], source: fitted}
links:
  mesh:
    rate: {value: 56 GB/s, source: "documented: WP"}
    efficiency: {value: 0.85, range: [0.65, 0.95], source: "documented: HCCL, for 256 MiB"}
library:
  hbm_rate: {value: 80 B/cycle, source: "documented: INI"}
