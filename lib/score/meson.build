sources += files(
  'curves.c',
  'gauge.c',
  'metrics.c',
  'ranges.c',
  'ranking.c',
  'scorer.c',
)
