sources += files(
  'params.c',
  'table.c',
  'values.c',
)
