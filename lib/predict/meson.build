sources += files(
  'binned.c',
  'csv.c',
  'distributed.c',
  'outputs.c',
  'predictor.c',
  'run.c',
  'shapley.c',
  'source.c',
)
