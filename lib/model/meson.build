sources += files(
  'load.c',
  'model.c',
  'objective.c',
  'save.c',
)
