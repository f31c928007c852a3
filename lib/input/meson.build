sources += files(
  'batch.c',
  'binding.c',
  'bytes.c',
  'categories.c',
  'category_notes.c',
  'cell.c',
  'chunks.c',
  'column_types.c',
  'dates.c',
  'groups.c',
  'header.c',
  'kept.c',
  'partitions.c',
  'requests.c',
  'row.c',
  'shards.c',
  'source.c',
  'spool_file.c',
  'table.c',
  'totals.c',
)
dependencies += [dependency('zlib'), dependency('libzstd')]
subdir('csv')
subdir('libsvm')
subdir('parquet')
subdir('typed')
