sources += files(
  'cuts.c',
  'encode.c',
  'hold.c',
  'options.c',
  'pack.c',
  'spool.c',
)
