sources += files(
  'csv.c',
  'dialect.c',
  'parallel.c',
  'parser.c',
)
