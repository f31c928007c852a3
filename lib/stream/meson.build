sources += files(
  'plan.c',
  'prefetch.c',
  'spill.c',
  'stream.c',
  'unpacker.c',
)
