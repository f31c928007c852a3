sources += files(
  'curves.c',
  'metrics.c',
  'scorer.c',
)
