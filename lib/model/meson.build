sources += files(
  'describe.c',
  'load.c',
  'load_columns.c',
  'load_trees.c',
  'model.c',
  'parse.c',
  'save.c',
  'save_categories.c',
)
