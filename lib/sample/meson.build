sources += files(
  'methods.c',
  'reservoir.c',
  'sampler.c',
  'schedule.c',
)
