sources += files(
  'arrays.c',
  'cell_parser.c',
  'data.c',
  'doctor.c',
  'dry_run.c',
  'evaluate.c',
  'like.c',
  'packer.c',
  'params.c',
  'select.c',
  'source.c',
  'verify.c',
)
