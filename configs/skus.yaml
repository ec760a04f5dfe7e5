# The vendor's product names. Each key lists names that share a spec, which states only what differs
# from its chip. Cores, clock, capacities and hbm_rate are documented in INI. A bandwidth is
# documented in WP, or inferred by scaling WP's by hbm_rate. docs/spec.md names the sources.
Ascend950PR_9589:
  extends: 950PR
Ascend950PR_958b:
  extends: 950PR
  l2.capacity: {value: 112 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 27 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 1.4 TB/s, source: "documented: WP"}
  hbm.capacity: {value: 112 GiB, source: "documented: INI"}
Ascend950PR_9579:
  extends: 950PR
  cores.cube: {value: 28, source: "documented: INI"}
Ascend950PR_957b Ascend950PR_957bx:
  extends: Ascend950PR_958b
  cores.cube: {value: 28, source: "documented: INI"}
Ascend950PR_957c:
  extends: Ascend950PR_957b
  hbm.capacity: {value: 84 GiB, source: "documented: INI"}
Ascend950PR_957d:
  extends: 950PR
  cores.cube: {value: 28, source: "documented: INI"}
  l2.capacity: {value: 96 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 23 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 1.2 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 96 GiB, source: "documented: INI"}
Ascend950PR_9599:
  extends: 950PR
  cores.cube: {value: 36, source: "documented: INI"}
  cores.clock: {value: 1800 MHz, source: "documented: INI"}
Ascend950PR_950z:
  extends: 950PR
  cores.cube: {value: 4, source: "documented: INI"}
  l2.capacity: {value: 16 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 4 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 0.2 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 24 GiB, source: "documented: INI"}
Ascend950DT_9581 Ascend950DT_9581x:
  extends: 950DT
  hbm.capacity: {value: 144 GiB, source: "documented: INI"}
Ascend950DT_9582 Ascend950DT_9582x:
  extends: Ascend950DT_9581
  hbm.capacity: {value: 96 GiB, source: "documented: INI"}
Ascend950DT_9583:
  extends: 950DT
  l2.capacity: {value: 112 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 70 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 3.5 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 126 GiB, source: "documented: INI"}
Ascend950DT_9584:
  extends: Ascend950DT_9583
  hbm.capacity: {value: 84 GiB, source: "documented: INI"}
Ascend950DT_9585:
  extends: 950DT
  library.hbm_rate: {value: 61 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 3.05 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 96 GiB, source: "documented: INI"}
Ascend950DT_9586:
  extends: Ascend950DT_9585
  hbm.capacity: {value: 64 GiB, source: "documented: INI"}
Ascend950DT_9587:
  extends: 950DT
  l2.capacity: {value: 112 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 54 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 2.7 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 84 GiB, source: "documented: INI"}
Ascend950DT_9588:
  extends: Ascend950DT_9587
  hbm.capacity: {value: 56 GiB, source: "documented: INI"}
Ascend950DT_9571:
  extends: Ascend950DT_9581
  cores.cube: {value: 28, source: "documented: INI"}
Ascend950DT_9572:
  extends: Ascend950DT_9571
  hbm.capacity: {value: 96 GiB, source: "documented: INI"}
Ascend950DT_9573:
  extends: Ascend950DT_9583
  cores.cube: {value: 28, source: "documented: INI"}
Ascend950DT_9574:
  extends: Ascend950DT_9573
  hbm.capacity: {value: 84 GiB, source: "documented: INI"}
Ascend950DT_9575:
  extends: Ascend950DT_9585
  cores.cube: {value: 28, source: "documented: INI"}
Ascend950DT_9576:
  extends: Ascend950DT_9575
  hbm.capacity: {value: 64 GiB, source: "documented: INI"}
Ascend950DT_9577:
  extends: Ascend950DT_9587
  cores.cube: {value: 28, source: "documented: INI"}
Ascend950DT_9578:
  extends: Ascend950DT_9577
  hbm.capacity: {value: 56 GiB, source: "documented: INI"}
Ascend950DT_9592 Ascend950DT_95A2:
  extends: 950DT
  cores.cube: {value: 36, source: "documented: INI"}
  cores.clock: {value: 1800 MHz, source: "documented: INI"}
Ascend950DT_9591 Ascend950DT_95A1:
  extends: Ascend950DT_9592
  hbm.capacity: {value: 144 GiB, source: "documented: INI"}
Ascend950DT_9595:
  extends: Ascend950DT_9585
  cores.cube: {value: 36, source: "documented: INI"}
  cores.clock: {value: 1800 MHz, source: "documented: INI"}
Ascend950DT_9596:
  extends: Ascend950DT_9595
  hbm.capacity: {value: 64 GiB, source: "documented: INI"}
Ascend950DT_950x:
  extends: 950DT
  cores.cube: {value: 8, source: "documented: INI"}
  l2.capacity: {value: 32 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 19 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 0.95 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 24 GiB, source: "documented: INI"}
Ascend950DT_950y:
  extends: 950DT
  cores.cube: {value: 8, source: "documented: INI"}
  l2.capacity: {value: 32 MiB, source: "documented: INI"}
  library.hbm_rate: {value: 14 B/cycle, source: "documented: INI"}
  hbm.bandwidth: {value: 0.7 TB/s, source: "assumed: scaled from WP"}
  hbm.capacity: {value: 16 GiB, source: "documented: INI"}
Ascend910_9391 Ascend910_9392:
  extends: 910_93
Ascend910B2C Ascend910_9381 Ascend910_9382:
  extends: 910B2
Ascend910_9372:
  extends: 910B3
Ascend910_9363:
  extends: 910B4-1
  cores.clock: {value: 1500 MHz, source: "documented: INI"}
Ascend910_9362:
  extends: Ascend910_9363
  hbm.capacity: {value: 64 GiB, source: "documented: INI"}
