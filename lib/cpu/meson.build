sources += files(
  'device.c',
  'explain.c',
  'histogram.c',
  'predict.c',
  'rank.c',
  'rows.c',
  'sample.c',
  'score.c',
  'splits.c',
  'tally.c',
)
