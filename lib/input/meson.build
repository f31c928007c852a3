sources += files(
  'binding.c',
  'cell.c',
  'header.c',
  'records.c',
  'table.c',
)
