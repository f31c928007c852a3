sources += files(
  'describe.c',
  'intercepts.c',
  'load.c',
  'load_columns.c',
  'load_trees.c',
  'model.c',
  'objective.c',
  'objective_json.c',
  'parse.c',
  'print.c',
  'save.c',
  'save_columns.c',
)
