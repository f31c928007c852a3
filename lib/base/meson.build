sources += files(
  'columns.c',
  'error.c',
  'file.c',
  'json.c',
  'number.cpp',
  'output.c',
  'pool.c',
  'store.c',
  'system.c',
  'text.c',
)
