# Ascend910B1 (dav-2201). It has no path from L0C to UB or from UB to L1, and no 8- or 4-bit floats.
# docs/spec.md explains each key and names the sources.
# calibrate may move a value that has a range. benchmarks/fit.py fitted those that have a start.
format: 1
cores:
  cube: {value: 24, source: "documented: INI"}
  vector_per_cube: {value: 2, source: "documented: INI"}
  clock: {value: 1850 MHz, source: "documented: INI"}
buffers:
  l1: {value: 512 KiB, source: "documented: INI"}
  l0a: {value: 64 KiB, source: "documented: INI"}
  l0b: {value: 64 KiB, source: "documented: INI"}
  l0c: {value: 128 KiB, source: "documented: INI"}
  ub: {value: 192 KiB, source: "documented: INI"}
  bias_table: {value: 1 KiB, source: "documented: INI"}
  fixpipe: {value: 2 KiB, source: "documented: INI"}
cube:
  rate:
    fp16: {value: 4096 MAC/cycle, source: "documented: THEO"}
    bf16: {value: 4096 MAC/cycle, source: "documented: THEO"}
    hf32: {value: 2048 MAC/cycle, source: "documented: THEO"}
    fp32: {value: 1024 MAC/cycle, source: "documented: THEO"}
    int8: {value: 8192 MAC/cycle, source: "documented: THEO"}
  latency: {value: 41.14 cycles, start: 21 cycles, range: [6 cycles, 67 cycles], source: fitted}
  overhead: {value: 0.5497 cycles, start: 2 cycles, range: [0 cycles, 23 cycles], source: fitted}
  fractal_rows: {value: 16, source: "documented: API"}
  fractal_row: {value: 32 B, source: "documented: API"}
  max_extent: {value: 4095, source: "documented: API"}
  hf32_mantissa_bits: {value: 11, source: "documented: API"}
fixpipe:
  scale_mantissa_bits: {value: 10, source: "documented: API"}
  descale_outputs: {value: fp16 int8, source: "assumed: the vendor's other outputs use the vector cores"}
  elements: {value: 64 elements/cycle, source: "documented: THEO"}
  saturate: {value: false, source: "assumed: IEEE overflow"}
vector:
  rate:
    simple: {value: 64 elements/cycle, source: "documented: THEO"}
    transcendental: {value: 32 elements/cycle, source: "documented: THEO"}
    cast: {value: 64 elements/cycle, source: "documented: THEO"}
    narrow_cast: {value: 64 elements/cycle, source: "assumed: as a 16-bit cast"}
    reduction: {value: 64 elements/cycle, source: "assumed: as a simple operation"}
  tanh:
    simple: {value: 5, source: "assumed: as the 950"}
    transcendental: {value: 2, source: "assumed: an exp and a division"}
  erf:
    simple: {value: 24, source: "assumed: a rational function"}
    transcendental: {value: 1, source: "assumed: its division"}
  issue_width: {value: 1, source: "documented: THEO"}
  ub_rate: {value: 768 B/cycle, source: "documented: THEO, two inputs and an output a cycle"}
  call_overhead: {value: 14 cycles, source: "assumed: TSIM"}
  operation_overhead: {value: 20 cycles, source: "assumed: TSIM"}
paths:
  l1_to_l0a:
    rate: {value: 256 B/cycle, source: "documented: THEO"}
    latency: {value: 28 cycles, source: "documented: PERF"}
  l1_to_l0b:
    rate: {value: 128 B/cycle, source: "documented: THEO"}
    latency: {value: 28 cycles, source: "documented: PERF"}
  l1_to_bias_table:
    rate: {value: 32 B/cycle, source: "documented: THEO"}
    latency: {value: 20 cycles, source: "documented: PERF"}
  l1_to_fixpipe:
    rate: {value: 32 B/cycle, source: "documented: THEO"}
    latency: {value: 20 cycles, source: "documented: PERF"}
  gm_to_l1:
    rate: {value: 153 B/cycle, range: [73 B/cycle, 175 B/cycle], source: "documented: PROF"}
    latency: {value: 58.84 cycles, start: 200 cycles, range: [50 cycles, 240 cycles], source: fitted}
    floor: {value: 21 cycles, range: [21 cycles, 240 cycles], source: "measured: COPY"}
    row_cost: {value: 2.464 cycles, start: 1.5 cycles, range: [0 cycles, 3 cycles], source: fitted}
    unaligned_efficiency: {value: 1.0, source: "assumed: no loss beyond whole requests"}
    in_flight: {value: 32 KiB, source: "assumed: KPP's 200 cycles at its 175 B/cycle"}
    request: {value: 512 B, source: "measured: COPY, where a row across two lines takes twice as long"}
  l0c_to_gm:
    rate: {value: 86 B/cycle, start: 86 B/cycle, range: [38 B/cycle, 86 B/cycle], source: fitted}
    latency: {value: 380 cycles, source: "assumed: as the 950"}
    floor: {value: 140 cycles, source: "assumed: as the 950"}
    row_cost: {value: 0 cycles, source: "assumed: no loss beyond whole sectors"}
    unaligned_efficiency: {value: 0.7, source: "documented: GUIDE"}
  gm_to_ub:
    rate: {value: 128 B/cycle, source: "documented: PROF, shared by both vector cores"}
    latency: {value: 200 cycles, source: "assumed: KPP"}
    floor: {value: 21 cycles, source: "measured: COPY"}
    row_cost: {value: 0 cycles, source: "assumed: no loss beyond whole sectors"}
    unaligned_efficiency: {value: 0.79, source: "measured: COPY"}
    in_flight: {value: 32 KiB, source: "assumed: as gm_to_l1"}
    request: {value: 128 B, source: "documented: ARCH"}
  ub_to_gm:
    rate: {value: 108 B/cycle, source: "documented: PROF, shared by both vector cores"}
    latency: {value: 380 cycles, source: "assumed: as the 950"}
    floor: {value: 21 cycles, source: "assumed: as gm_to_ub"}
    row_cost: {value: 0 cycles, source: "assumed: no loss beyond whole sectors"}
    unaligned_efficiency: {value: 0.79, source: "assumed: as gm_to_ub"}
l2:
  capacity: {value: 192 MiB, source: "documented: INI"}
  usable: {value: 0.726, start: 0.7, range: [0.4, 1.0], source: fitted}
  spread: {value: 0.1345, start: 0.25, range: [0.1, 0.5], source: fitted}
  read_bandwidth: {value: 4.9 TB/s, range: [3.5 TB/s, 6.0 TB/s], source: "measured: COPY"}
  write_bandwidth: {value: 2.548 TB/s, start: 3.1 TB/s, range: [2.0 TB/s, 4.0 TB/s], source: fitted}
  sector: {value: 128 B, source: "documented: ARCH"}
  line: {value: 512 B, source: "documented: ARCH"}
  fill: {value: 512 B, source: "assumed: a miss fetches its whole line"}
  fill_cost: {value: 2.129, start: 1, range: [0, 3], source: fitted}
  alignment: {value: 512 B, source: "documented: COPY"}
  atomic_efficiency: {value: 0.5, source: "assumed: a read and a write"}
  aliasing_pitch: {value: 32 KiB, source: "measured: the published rows with K of 16384 in fp16"}
  aliasing_efficiency: {value: 0.7662, start: 0.8, range: [0.6, 1.0], source: fitted}
hbm:
  capacity: {value: 64 GiB, source: "documented: INI"}
  bandwidth: {value: 1.8 TB/s, source: "documented: PROF"}
  efficiency: {value: 0.845, range: [0.6, 1.0], source: "measured: COPY, 1.49 TB/s for rows of 2 KiB"}
  write_efficiency: {value: 0.9085, start: 0.9, range: [0.7, 1.0], source: fitted}
  partial_line_cost: {value: 0.115, source: "measured: COPY, 0.76 of the rate for 128 B rows"}
  unaligned_cost: {value: 0.8, source: "measured: COPY, 0.51 of the rate for rows of 512 B that lie across two lines"}
  latency: {value: 425.5 cycles, start: 300 cycles, range: [100 cycles, 900 cycles], source: fitted}
  core_rate: {value: 73 B/cycle, range: [32 B/cycle, 175 B/cycle], source: "documented: KPP, where a miss is a little over twice as slow as a hit"}
  run_cost: {value: 40 B, source: "measured: COPY, 1.41 TB/s for rows of 512 B"}
flags:
  ids: {value: 8, source: "documented: API"}
  latency: {value: 1 cycles, start: 10 cycles, range: [1 cycles, 40 cycles], source: fitted}
  cross_core_ids: {value: 11, source: "documented: ARCH"}
  cross_core_count: {value: 15, source: "documented: API"}
  cross_core_latency: {value: 1000 cycles, source: "assumed: ASCR"}
  barrier_latency: {value: 1728 cycles, start: 1500 cycles, range: [500 cycles, 4000 cycles], source: fitted}
scalar:
  issue: {value: 7 cycles, source: "measured: DEVKIT, the scalar time of its basic-API matmul"}
  call: {value: 200 cycles, source: "assumed: as the 950"}
  queue_depth: {value: 32, source: "documented: ARCH"}
launch:
  dispatch: {value: 0.7 us, source: "documented: SAMP"}
  lean: {value: 2.9 us, range: [0.3 us, 20 us], source: "assumed: as a library's"}
  library: {value: 2.9 us, range: [0.3 us, 20 us], source: "measured: TASKS, 3.6 us in all"}
  first: {value: 12.94 us, start: 8 us, range: [0.3 us, 20 us], source: fitted}
  queued: {value: 4.542 us, start: 2.9 us, range: [1.3 us, 6 us], source: fitted}
  groups: {value: 2.4 us, range: [0 us, 8 us], source: "assumed: as the 950"}
  mixed: {value: 3.537 us, start: 3 us, range: [1 us, 5 us], source: fitted}
  conversion: {value: 0 us, range: [0 us, 8 us], source: "assumed: no short timing shows it"}
  core_start: {value: 2.7 us, range: [0 us, 10 us], source: "measured: TASKS, 0.9 us in all on one core"}
  vector_cores: {value: 1 us, start: 3 us, range: [1 us, 5 us], source: fitted}
  host_interval: {value: 10.52 us, start: 5 us, range: [0 us, 20 us], source: fitted}
links:
  mesh:
    ranks: {value: 8, source: "documented: SHM"}
    rate: {value: 28 GB/s, source: "documented: SHM, to each peer"}
    efficiency: {value: 0.69, range: [0.6, 0.8], source: "documented: MC2, whose fit of an all-reduce has 19.3 GB/s"}
    engine: {value: ai_cpu, source: "documented: DEVKIT"}
  ai_cpu:
    round: {value: 30 us, range: [7 us, 40 us], source: "documented: MC2, half of that fit's 61.5 us"}
    kernel: {value: 0 us, range: [0 us, 40 us], source: "assumed: that fit has none"}
library:
  target: {value: catlass, source: "documented: CAT"}
  vendor_rules: {value: false, source: "assumed: the published rules are the 950's"}
  l2_rate: {value: 110 B/cycle, source: "documented: INI"}
  hbm_rate: {value: 32 B/cycle, source: "documented: INI"}
error:
  faster:
    cube: {value: 0.0483, range: [0.01, 1], source: "measured: the errors on left-out families"}
    rest: {value: 0.131, range: [0.01, 1], source: "measured: the errors on left-out families"}
    fixed: {value: 0.2 us, range: [0.2 us, 20 us], source: "measured: the errors on left-out families"}
  slower:
    cube: {value: 0.351, range: [0.01, 1], source: "measured: the errors on left-out families"}
    rest: {value: 0.131, range: [0.01, 1], source: "measured: the errors on left-out families"}
    fixed: {value: 5.18 us, range: [0.2 us, 20 us], source: "measured: the errors on left-out families"}
  weight_only: {value: 1, range: [1, 10], source: "measured: the errors on left-out families"}
  collective: {value: 1, range: [1, 10], source: "measured: the errors on the published collectives"}
  unvalidated: {value: 2, source: "assumed: as the 950"}
unvalidated: quantised_collective trans_batch accumulate switch streamk l2_bypass iterbatch hf32 swiglu groups per_block
