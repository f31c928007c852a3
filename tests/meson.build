check = dependency('check', required: get_option('tests'))
if check.found()
  # The calls that faults.c and faults_cuda.c can make fail.
  faults = files('support/faults.c')
  wrapped = [
    'XXH3_createState', 'asprintf', 'calloc', 'fdopen', 'fflush', 'fmemopen', 'fopen64', 'fread',
    'fsync', 'fwrite', 'io_uring_queue_init', 'io_uring_submit', 'linkat', 'mkostemp64', 'mmap64',
    'open64', 'open_memstream', 'pgb_cuda_locate', 'pgb_cuda_open', 'posix_fallocate64',
    'posix_memalign', 'pread64', 'pthread_create', 'pthread_join', 'pwrite64', 'reallocarray', 'rename', 'strndup',
  ]
  if nvcc.found()
    faults += files('support/faults_cuda.c')
    wrapped += [
      'cudaEventCreateWithFlags', 'cudaEventRecord', 'cudaFuncSetAttribute', 'cudaGetDeviceCount',
      'cudaGraphInstantiate', 'cudaGraphLaunch', 'cudaHostRegister', 'cudaInitDevice',
      'cudaLaunchKernelExC',
      'cudaMalloc', 'cudaMemGetInfo', 'cudaMemcpyAsync', 'cudaMemsetAsync',
      'cudaStreamCreateWithPriority', 'cudaStreamSynchronize', 'cudaStreamWaitEvent',
    ]
  endif

  suites = executable(
    'pageboost-tests',
    faults,
    files(
      'main.c',
      'support/deferred.c', 'support/jobs.c', 'support/samples.c', 'support/streams.c',
      'support/mixed_table.c', 'support/support.c', 'support/thread_ranks.c',
      'base/test_cgroup.c', 'base/test_math.c',
      'pagefile/test_columns.c', 'pagefile/test_pagefile.c',
      'comm/test_comm.c',
      'backend/test_forest.c', 'backend/test_histogram.c', 'backend/test_probe.c', 'backend/test_splits.c',
      'backend/test_pinning.c',
      'input/test_arrow.c', 'input/test_batches.c',
      'ingest/test_binning.c', 'ingest/test_dense.c', 'ingest/test_layout.c',
      'ingest/test_packer.c', 'ingest/test_team.c',
      'stream/test_stream.c', 'stream/test_budgets.c', 'stream/test_long_rows.c',
      'model/test_model.c',
      'objective/test_derivatives.c', 'objective/test_objective.c', 'objective/test_rank.c',
      'metric/test_metric.c',
      'tree/test_grower.c', 'tree/test_booster.c', 'tree/test_device_growth.c',
      'tree/test_refit.c',
      'sample/test_sampler.c',
      'predict/test_sources.c',
      'train/test_training.c', 'train/test_checkpoint.c', 'train/test_refit_runs.c',
      'train/test_cv.c', 'train/test_devices.c', 'train/test_targets.c',
      'api/test_api.c', 'api/test_faults.c', 'api/test_guest.c',
    ),
    include_directories: [private_headers, include_directories('support')],
    dependencies: [pageboost, check, dependency('dl')],
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  )
  test('suites', suites, timeout: 900)
endif
subdir('fuzz')
