# Ascend950PR (dav-3510) with 32 cube cores. docs/spec.md explains each key and names the sources.
# calibrate may move a value that has a range. benchmarks/fit.py fitted those that have a start.
format: 1
cores:
  cube: {value: 32, source: "documented: INI"}
  vector_per_cube: {value: 2, source: "documented: INI"}
  clock: {value: 1650 MHz, source: "documented: INI"}
buffers:
  l1: {value: 512 KiB, source: "documented: INI"}
  l0a: {value: 64 KiB, source: "documented: INI"}
  l0b: {value: 64 KiB, source: "documented: INI"}
  l0c: {value: 256 KiB, source: "documented: INI"}
  ub: {value: 248 KiB, source: "documented: INI"}
  bias_table: {value: 4 KiB, source: "documented: INI"}
  fixpipe: {value: 4 KiB, source: "documented: INI"}
  l0a_scale: {value: 4 KiB, source: "documented: API"}
  l0b_scale: {value: 4 KiB, source: "documented: API"}
cube:
  rate:
    fp16: {value: 4096 MAC/cycle, source: "documented: THEO"}
    bf16: {value: 4096 MAC/cycle, source: "documented: THEO"}
    hf32: {value: 2048 MAC/cycle, source: "documented: THEO"}
    fp32: {value: 256 MAC/cycle, source: "documented: THEO"}
    int8: {value: 8192 MAC/cycle, source: "documented: THEO"}
    fp8: {value: 8192 MAC/cycle, source: "documented: THEO"}
    hif8: {value: 8192 MAC/cycle, source: "documented: THEO"}
    mxfp8: {value: 8192 MAC/cycle, source: "documented: THEO"}
    mxfp4: {value: 16384 MAC/cycle, source: "documented: THEO"}
  latency: {value: 92.24 cycles, start: 67 cycles, range: [25 cycles, 107 cycles], source: fitted}
  overhead: {value: 10.79 cycles, start: 0 cycles, range: [0 cycles, 25 cycles], source: fitted}
  fractal_rows: {value: 16, source: "documented: API"}
  fractal_row: {value: 32 B, source: "documented: API"}
  max_extent: {value: 4095, source: "documented: API"}
  hf32_mantissa_bits: {value: 10, source: "documented: API"}
fixpipe:
  scale_mantissa_bits: {value: 10, source: "documented: API"}
  descale_outputs: {value: fp16 bf16 fp32 int8 int32 fp8_e4m3 fp8_e5m2 hif8, source: "documented: API; int32 and e5m2 assumed"}
  elements: {value: 64 elements/cycle, source: "documented: THEO"}
  saturate: {value: false, source: "assumed: IEEE overflow, which INI declares"}
vector:
  rate:
    simple: {value: 64 elements/cycle, source: "documented: THEO"}
    transcendental: {value: 16 elements/cycle, source: "documented: THEO"}
    cast: {value: 64 elements/cycle, source: "documented: THEO"}
    narrow_cast: {value: 32 elements/cycle, source: "documented: THEO"}
    reduction: {value: 64 elements/cycle, source: "documented: THEO, issued alone"}
  tanh:
    simple: {value: 5, source: "documented: API"}
    transcendental: {value: 2, source: "documented: API, an exp and a division"}
  erf:
    simple: {value: 24, source: "assumed: a rational function"}
    transcendental: {value: 1, source: "assumed: its division"}
  issue_width: {value: 2, source: "documented: THEO"}
  ub_rate: {value: 512 B/cycle, source: "documented: ARCH"}
  call_overhead: {value: 35 cycles, source: "assumed: VF"}
  operation_overhead: {value: 0 cycles, source: "assumed: a function's operations stay in registers"}
paths:
  l1_to_l0a:
    rate: {value: 256 B/cycle, source: "documented: THEO"}
    latency: {value: 30 cycles, source: "documented: PERF"}
  l1_to_l0b:
    rate: {value: 256 B/cycle, source: "documented: THEO"}
    latency: {value: 30 cycles, source: "documented: PERF"}
  l1_to_scale:
    rate: {value: 32 B/cycle, source: "documented: THEO"}
    latency: {value: 30 cycles, source: "documented: THEO"}
  l1_to_bias_table:
    rate: {value: 32 B/cycle, source: "documented: THEO"}
    latency: {value: 20 cycles, source: "documented: PERF"}
  l1_to_fixpipe:
    rate: {value: 32 B/cycle, source: "documented: THEO"}
    latency: {value: 26 cycles, source: "documented: PERF"}
  l0c_to_ub:
    rate: {value: 128 B/cycle, source: "documented: THEO, to each vector core"}
    latency: {value: 26 cycles, source: "documented: PERF"}
  ub_to_l1:
    rate: {value: 128 B/cycle, source: "documented: ARCH, INI; assumed for each vector core"}
    plain_rate: {value: 32 B/cycle, source: "assumed: ASCR"}
    latency: {value: 30 cycles, source: "assumed: as the loads from L1"}
  gm_to_l1:
    rate: {value: 121 B/cycle, range: [80 B/cycle, 121 B/cycle], source: "documented: KPP"}
    latency: {value: 286.2 cycles, start: 300 cycles, range: [140 cycles, 500 cycles], source: fitted}
    floor: {value: 39 cycles, range: [15 cycles, 150 cycles], source: "measured: COPY"}
    row_cost: {value: 0.2484 cycles, start: 0.25 cycles, range: [0.05 cycles, 0.7 cycles], source: fitted}
    unaligned_efficiency: {value: 0.8885, start: 0.92, range: [0.45, 1.0], source: fitted}
    in_flight: {value: 64 KiB, source: "documented: MAN"}
    plain_efficiency: {value: 0.8686, start: 0.83, range: [0.625, 1.0], source: fitted}
    request: {value: 256 B, source: "documented: MAN"}
  l0c_to_gm:
    rate: {value: 99.92 B/cycle, start: 85 B/cycle, range: [64 B/cycle, 128 B/cycle], source: fitted}
    latency: {value: 397.3 cycles, start: 380 cycles, range: [140 cycles, 800 cycles], source: fitted}
    floor: {value: 140 cycles, source: "assumed: KPP"}
    row_cost: {value: 0 cycles, source: "assumed: no loss beyond whole sectors"}
    unaligned_efficiency: {value: 0.3178, start: 0.4, range: [0.3, 0.95], source: fitted}
  gm_to_ub:
    rate: {value: 106 B/cycle, source: "documented: PROF, shared by both vector cores"}
    latency: {value: 300 cycles, source: "assumed: ASCR"}
    floor: {value: 39 cycles, source: "measured: COPY"}
    row_cost: {value: 0 cycles, source: "assumed: no loss beyond whole sectors"}
    unaligned_efficiency: {value: 1.0, source: "measured: COPY"}
    in_flight: {value: 64 KiB, source: "documented: MAN"}
    request: {value: 256 B, source: "documented: MAN"}
    in_order: {value: true, source: "assumed: NN says that rows of scales use up the requests in flight"}
  ub_to_gm:
    rate: {value: 110.6 B/cycle, start: 86 B/cycle, range: [64 B/cycle, 128 B/cycle], source: fitted}
    latency: {value: 380 cycles, source: "assumed: OSIM"}
    floor: {value: 39 cycles, source: "assumed: as gm_to_ub"}
    row_cost: {value: 0 cycles, source: "assumed: no loss beyond whole sectors"}
    unaligned_efficiency: {value: 1.0, source: "assumed: as gm_to_ub"}
l1:
  bank: {value: 256 KiB, source: "documented: API"}
  conflict_cost: {value: 0.32, source: "measured: SAMP, whose loads to L0 take 16% longer where half the writes share their bank"}
l2:
  capacity: {value: 128 MiB, source: "documented: INI"}
  usable: {value: 1.0, range: [0.5, 1.0], source: "assumed: no loss beyond uneven sets"}
  spread: {value: 0.5, source: "measured: COPY, where 72 MiB begins to miss and 288 MiB all but does"}
  read_bandwidth: {value: 5.28 TB/s, range: [4.22 TB/s, 5.5 TB/s], source: "documented: MAN, INI"}
  write_bandwidth: {value: 3.968 TB/s, start: 4.4 TB/s, range: [3.0 TB/s, 5.3 TB/s], source: fitted}
  sector: {value: 128 B, source: "documented: WP"}
  request: {value: 256 B, source: "documented: MAN; that a shorter one takes as long is measured: the published rows of 128 B"}
  line: {value: 512 B, source: "documented: WP"}
  fill: {value: 128 B, source: "assumed: a miss fetches only the sectors that it wants"}
  fill_cost: {value: 0.6796, start: 0.5, range: [0, 1], source: fitted}
  alignment: {value: 128 B, source: "documented: COPY"}
  atomic_efficiency: {value: 0.5, source: "assumed: a read and a write"}
  aliasing_pitch: {value: 32 KiB, source: "assumed: as the 910B"}
  aliasing_efficiency: {value: 1.0, source: "assumed: no loss has been seen"}
hbm:
  capacity: {value: 128 GiB, source: "documented: INI"}
  bandwidth: {value: 1.6 TB/s, source: "documented: WP"}
  efficiency: {value: 0.9477, start: 1.0, range: [0.85, 1.0], source: fitted}
  write_efficiency: {value: 0.9125, start: 0.9, range: [0.7, 1.0], source: fitted}
  partial_line_cost: {value: 0, source: "assumed: no loss beyond whole bursts"}
  burst: {value: 256 B, source: "measured: the published rows of 256 B, which stream at the full rate"}
  partial_burst_cost: {value: 0.3, source: "measured: COPY, 0.77 of the rate for 128 B rows"}
  latency: {value: 460.2 cycles, start: 400 cycles, range: [260 cycles, 700 cycles], source: fitted}
  core_rate: {value: 100 B/cycle, range: [45 B/cycle, 121 B/cycle], source: "assumed: no faster than INI's rate of hits"}
  run_cost: {value: 0 B, source: "measured: COPY, where rows of 512 B reach the peak"}
flags:
  ids: {value: 8, source: "documented: API"}
  latency: {value: 25.12 cycles, start: 10 cycles, range: [1 cycles, 40 cycles], source: fitted}
  cross_core_ids: {value: 11, source: "documented: ARCH"}
  cross_core_count: {value: 15, source: "documented: API"}
  cross_core_latency: {value: 200 cycles, source: "assumed: ASCR"}
  barrier_latency: {value: 2134 cycles, start: 1500 cycles, range: [500 cycles, 4000 cycles], source: fitted}
scalar:
  issue: {value: 5 cycles, source: "measured: DEVKIT, the scalar time of its basic-API matmul"}
  call: {value: 200 cycles, range: [50 cycles, 1000 cycles], source: "assumed: OSIM"}
  queue_depth: {value: 32, source: "assumed: the 910B's, from ARCH"}
launch:
  dispatch: {value: 0.7 us, source: "documented: SAMP"}
  lean: {value: 0.7022 us, start: 1.0 us, range: [0.3 us, 2.0 us], source: fitted}
  library: {value: 1.843 us, start: 1.6 us, range: [0.3 us, 3.8 us], source: fitted}
  first: {value: 2.0 us, range: [0.3 us, 6 us], source: "measured: COPY, whose tasks take 2.3 to 3.8 us longer than their loads"}
  groups: {value: 1.481 us, start: 1.0 us, range: [0 us, 4 us], source: fitted}
  mixed: {value: 0.8045 us, start: 1 us, range: [0 us, 5 us], source: fitted}
  conversion: {value: 0 us, start: 0 us, range: [0 us, 4 us], source: "fitted: weight-only"}
  core_start: {value: 0.28 us, range: [0 us, 1.8 us], source: "measured: OSIM, 2.05 us of set-up on one core and 2.33 us on 32"}
  core_fetch: {value: 3.599 us, start: 1 us, range: [0 us, 3.8 us], source: fitted}
  vector_cores: {value: 0.1285 us, start: 0 us, range: [0 us, 5 us], source: fitted}
  host_interval: {value: 0 us, range: [0 us, 20 us], source: "assumed: no timing from a host is published"}
links:
  mesh:
    ranks: {value: 8, source: "documented: HCCL, in a server; an Atlas 350 card's mesh has 4"}
    rate: {value: 53 GB/s, source: "documented: MSM, to each peer"}
    efficiency: {value: 0.85, range: [0.7, 0.95], source: "documented: MSM; FIT's 4 cards reach the same"}
    engine: {value: ccu, source: "documented: HCCL"}
  switch:
    ranks: {value: 64, source: "documented: MC2"}
    ports: {value: 6, source: "documented: HCCL"}
    rate: {value: 56 GB/s, source: "documented: WP"}
    efficiency: {value: 0.72, range: [0.5, 0.76], source: "documented: HCCL, for 64 MiB"}
    engine: {value: ai_cpu, source: "documented: HCCL, where the CCU serves one server"}
  ccu:
    round: {value: 7.5 us, range: [5.5 us, 20 us], source: "documented: FIT, from 6 to 9 us"}
    kernel: {value: 0 us, range: [0 us, 20 us], source: "assumed: FIT has none"}
  ai_cpu:
    round: {value: 33 us, range: [20 us, 50 us], source: "documented: FIT"}
    kernel: {value: 21 us, range: [0 us, 40 us], source: "documented: FIT"}
  vector_sums: {value: 4 8, source: "documented: MC2"}
library:
  target: {value: blaze, source: "documented: NN"}
  vendor_rules: {value: true, source: "documented: NN"}
  l2_rate: {value: 100 B/cycle, source: "documented: INI"}
  hbm_rate: {value: 31 B/cycle, source: "documented: INI"}
error:
  faster:
    cube: {value: 0.01, range: [0.01, 1], source: "measured: the errors on left-out families"}
    rest: {value: 0.0703, range: [0.01, 1], source: "measured: the errors on left-out families"}
    fixed: {value: 0.28 us, range: [0.2 us, 20 us], source: "measured: the errors on left-out families"}
  slower:
    cube: {value: 0.0252, range: [0.01, 1], source: "measured: the errors on left-out families"}
    rest: {value: 0.0703, range: [0.01, 1], source: "measured: the errors on left-out families"}
    fixed: {value: 1.42 us, range: [0.2 us, 20 us], source: "measured: the errors on left-out families"}
  weight_only: {value: 1.72, range: [1, 10], source: "measured: the errors on left-out families"}
  collective: {value: 4.02, range: [1, 10], source: "measured: the errors on the published collectives"}
  unvalidated: {value: 2, source: "measured: published rows with such features are twice as far off"}
unvalidated: mx_weight_only quantised_collective syrk trans_batch accumulate switch vector_sums streamk full_load l2_bypass iterbatch trans_a hf32 fp8 hif8 swiglu warm per_block
