sources += files(
  'data.c',
  'describe.c',
  'forecast.c',
  'packer.c',
  'push.c',
  'shortcuts.c',
  'verify.c',
)
