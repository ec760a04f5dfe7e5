# Ascend950DT with 32 cube cores: the 950PR's dies on faster memory.
format: 1
extends: 950PR
hbm:
  capacity: {value: 96 GiB, source: "documented: INI"}
  bandwidth: {value: 4.0 TB/s, source: "documented: WP"}
  efficiency: {value: 0.73, range: [0.63, 0.9], source: "measured: WP, which sustains 2.7 to 3.1 TB/s"}
links:
  mesh:
    rate: {value: 56 GB/s, source: "documented: WP"}
    efficiency: {value: 0.85, range: [0.65, 0.95], source: "documented: HCCL, for 256 MiB"}
library:
  hbm_rate: {value: 80 B/cycle, source: "documented: INI"}
