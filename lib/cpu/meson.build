sources += files(
  'device.c',
  'histogram.c',
  'objective.c',
  'predict.c',
  'refit.c',
  'rows.c',
  'sample.c',
  'splits.c',
  'unpack.c',
)
