sources += files(
  'binning.c',
  'convert.c',
  'device.c',
  'histogram.c',
  'objective.c',
  'predict.c',
  'refit.c',
  'rows.c',
  'sample.c',
  'sketch.c',
  'splits.c',
  'unpack.c',
)
