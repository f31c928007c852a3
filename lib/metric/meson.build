sources += files(
  'curves.c',
  'custom.c',
  'metrics.c',
  'scorer.c',
)
