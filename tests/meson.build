check = dependency('check', required: get_option('tests'))
if check.found()
  suites = executable(
    'pageboost-tests',
    files(
      'deferred.c', 'jobs.c', 'main.c', 'rig.c', 'samples.c', 'streams.c', 'support.c',
      'test_api.c', 'test_arrow.c',
      'test_binning.c', 'test_booster.c', 'test_budgets.c', 'test_grower.c',
      'test_guest.c',
      'test_histogram.c', 'test_layout.c', 'test_math.c', 'test_metric.c', 'test_model.c',
      'test_objective.c', 'test_packer.c', 'test_pagefile.c', 'test_rank.c', 'test_sampler.c',
      'test_sources.c',
      'test_stream.c', 'test_survey.c', 'test_training.c',
    ),
    include_directories: private_headers,
    dependencies: [pageboost, check],
  )
  test('suites', suites, timeout: 900)
endif
