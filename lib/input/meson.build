sources += files(
  'binding.c',
  'bytes.c',
  'categories.c',
  'cell.c',
  'dictionary.c',
  'files.c',
  'groups.c',
  'header.c',
  'records.c',
  'roles.c',
  'row.c',
  'source.c',
  'spellings.c',
  'table.c',
)
subdir('csv')
subdir('libsvm')
