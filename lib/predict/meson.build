sources += files(
  'binned.c',
  'csv.c',
  'predictor.c',
)
