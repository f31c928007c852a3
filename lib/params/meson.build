sources += files(
  'params.c',
  'table.c',
)
