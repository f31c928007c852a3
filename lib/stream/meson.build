sources += files(
  'plan.c',
  'prefetch.c',
  'row_layout.c',
  'spill.c',
  'stream.c',
  'unpacker.c',
)
