sources += files(
  'columns.c',
  'error.c',
  'file.c',
  'json.c',
  'number.cpp',
  'pool.c',
  'store.c',
  'system.c',
)
