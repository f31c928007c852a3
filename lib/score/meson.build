sources += files(
  'metrics.c',
  'ranges.c',
  'ranking.c',
  'scorer.c',
)
