sources += files(
  'columns.c',
  'compressor.c',
  'error.c',
  'file.c',
  'json.c',
  'number.cpp',
  'output.c',
  'pool.c',
  'store.c',
  'system.c',
  'text.c',
  'ubjson.c',
)
