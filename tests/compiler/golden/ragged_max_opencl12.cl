// redfarm: maximumf over axis 1 of x: f32[1000x4099], folded in f32, into output: f32[1000]
// Target:  opencl-1.2
// View:    1000x4099
// Layout:  subgroup_tile=[1,8] thread_tile=[1,32] subgroup_strides=[0,1] thread_strides=[0,1]
// Launch:  reduce(x, output), global size 256000, local size 256

// An integer that sorts as x does, with -0 below +0. NaN always wins.
static int to_key(float x) {
  const int bits = as_int(x);
  return isnan(x) ? INT_MAX : bits ^ (bits >> 31 & INT_MAX);
}

static float from_key(int key) { return as_float(key ^ (key >> 31 & INT_MAX)); }

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void reduce(global const float *restrict x, global float *restrict output) {
  enum { SIZE1 = 4099, STAGED = 8, STEP1 = 256, STRIDE0 = 4099, THREADS = 256, UNROLL = 8 };
  const int group = get_group_id(0);
  const int thread = get_local_id(0);
  const int subgroup = thread / 32;
  const int lane = thread % 32;
  local int staged[STAGED];
  local int exchange[THREADS];

  const int i0 = group;

  // Thread: each thread folds up to 17 elements, in 8 accumulators.
  int running[UNROLL];
  #pragma unroll
  for (int u = 0; u < UNROLL; u++)
    running[u] = to_key(-INFINITY);
  int j1 = 0;
  for (; j1 + UNROLL * STEP1 <= SIZE1; j1 += UNROLL * STEP1) {
    #pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      const int i1 = j1 + thread + u * STEP1;
      running[u] = max(running[u], to_key(x[i0 * STRIDE0 + i1]));
    }
  }
  for (; j1 < SIZE1; j1 += STEP1) {
    const int i1 = j1 + thread;
    if (i1 < SIZE1)
      running[0] = max(running[0], to_key(x[i0 * STRIDE0 + i1]));
  }
  #pragma unroll
  for (int u = 1; u < UNROLL; u++)
    running[0] = max(running[0], running[u]);
  int partial = running[0];

  // Sub-group: 32 lanes combine through local memory.
  for (uint apart = 1; apart < 32; apart *= 2) {
    exchange[thread] = partial;
    barrier(CLK_LOCAL_MEM_FENCE);
    partial = max(partial, exchange[thread ^ apart]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  // Work-group: 8 sub-groups stage their partials, then each thread folds them.
  if (lane == 0)
    staged[subgroup] = partial;
  barrier(CLK_LOCAL_MEM_FENCE);
  partial = staged[0];
  for (int p = 1; p < STAGED; p++)
    partial = max(partial, staged[p]);

  // Finish: store from one replica.
  if (thread == 0)
    output[i0] = from_key(partial);
}
