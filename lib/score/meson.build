sources += files(
  'metrics.c',
  'scorer.c',
)
