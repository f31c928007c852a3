sources += files(
  'load.c',
  'load_columns.c',
  'load_trees.c',
  'model.c',
  'objective.c',
  'parse.c',
  'save.c',
  'save_columns.c',
)
