check = dependency('check', required: get_option('tests'))
if check.found()
  # The calls that faults.c and faults_cuda.c can make fail.
  faults = files('faults.c')
  wrapped = [
    'XXH3_createState', 'asprintf', 'calloc', 'fdopen', 'fflush', 'fmemopen', 'fopen64', 'fread',
    'fsync', 'fwrite', 'io_uring_queue_init', 'io_uring_submit', 'linkat', 'mkostemp64', 'mmap64',
    'open64', 'open_memstream', 'pgb_cuda_open', 'posix_fallocate64', 'posix_memalign', 'pread64',
    'pthread_create', 'pthread_join', 'pwrite64', 'reallocarray', 'rename', 'strndup',
  ]
  if nvcc.found()
    faults += files('faults_cuda.c')
    wrapped += [
      'cudaEventCreateWithFlags', 'cudaEventRecord', 'cudaFuncSetAttribute', 'cudaGetDeviceCount',
      'cudaHostGetDevicePointer', 'cudaHostRegister', 'cudaInitDevice', 'cudaLaunchKernelExC',
      'cudaMalloc', 'cudaMemGetInfo', 'cudaMemcpyAsync', 'cudaMemsetAsync',
      'cudaStreamCreateWithPriority', 'cudaStreamSynchronize', 'cudaStreamWaitEvent',
    ]
  endif

  suites = executable(
    'pageboost-tests',
    faults,
    files(
      'crew.c', 'deferred.c', 'jobs.c', 'main.c', 'rig.c', 'samples.c', 'streams.c', 'support.c',
      'test_api.c', 'test_arrow.c', 'test_binning.c', 'test_booster.c', 'test_budgets.c',
      'test_cgroup.c', 'test_checkpoint.c', 'test_faults.c', 'test_grower.c', 'test_guest.c', 'test_histogram.c',
      'test_layout.c', 'test_math.c', 'test_metric.c', 'test_model.c', 'test_objective.c',
      'test_packer.c', 'test_pagefile.c', 'test_pinning.c', 'test_rank.c', 'test_sampler.c', 'test_sources.c',
      'test_stream.c', 'test_survey.c', 'test_team.c', 'test_training.c',
    ),
    include_directories: private_headers,
    dependencies: [pageboost, check, dependency('dl')],
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  )
  test('suites', suites, timeout: 900)
endif
subdir('fuzz')
