sources += files(
  'cgroup.c',
  'columns.c',
  'error.c',
  'file.c',
  'json.c',
  'names.c',
  'number.cpp',
  'output.c',
  'pool.c',
  'store.c',
  'system.c',
)
