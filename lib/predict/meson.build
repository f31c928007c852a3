sources += files(
  'binned.c',
  'csv.c',
  'formula.c',
  'heading.c',
  'outputs.c',
  'predictor.c',
  'run.c',
  'shapley.c',
  'source.c',
  'team.c',
  'trees.c',
)
