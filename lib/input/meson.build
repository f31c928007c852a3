sources += files(
  'allowance.c',
  'binder.c',
  'binding.c',
  'bytes.c',
  'categories.c',
  'cell.c',
  'codecs.c',
  'dictionary.c',
  'files.c',
  'groups.c',
  'header.c',
  'missing.c',
  'notation.c',
  'roles.c',
  'row.c',
  'source.c',
  'spellings.c',
  'table.c',
)
dependencies += [dependency('zlib'), dependency('libzstd')]
subdir('arrow')
subdir('csv')
subdir('libsvm')
subdir('npy')
subdir('parquet')
subdir('typed')
