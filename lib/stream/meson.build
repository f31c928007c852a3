sources += files(
  'plan.c',
  'prefetch.c',
  'row_layout.c',
  'shared_scan.c',
  'spill.c',
  'stream.c',
  'unpacker.c',
)
