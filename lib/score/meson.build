sources += files(
  'curves.c',
  'metrics.c',
  'ranges.c',
  'ranking.c',
  'scorer.c',
)
