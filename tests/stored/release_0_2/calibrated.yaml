format: 1
extends: 950PR
cube:
  overhead: {value: 10.36 cycles, start: 0 cycles, range: [0 cycles, 25 cycles], source: fitted to 9 measurements}
paths:
  gm_to_l1:
    latency: {value: 419 cycles, start: 300 cycles, range: [140 cycles, 500 cycles], source: fitted to 9 measurements}
    floor: {value: 19.69 cycles, range: [15 cycles, 150 cycles], source: fitted to 9 measurements}
    unaligned_efficiency: {value: '0.9192', range: ['0.45', '1.0'], source: fitted to 9 measurements}
hbm:
  efficiency: {value: '0.9437', start: '1.0', range: ['0.85', '1.0'], source: fitted to 9 measurements}
  latency: {value: 497.2 cycles, start: 400 cycles, range: [260 cycles, 700 cycles], source: fitted to 9 measurements}
launch:
  core_start: {value: 1.8 us, start: 0.28 us, range: [0 us, 1.8 us], source: fitted to 9 measurements}
