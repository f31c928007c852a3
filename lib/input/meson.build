sources += files(
  'binding.c',
  'categories.c',
  'cell.c',
  'dictionary.c',
  'groups.c',
  'header.c',
  'records.c',
  'roles.c',
  'row.c',
  'spellings.c',
  'table.c',
)
