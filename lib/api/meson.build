sources += files(
  'data.c',
  'forecast.c',
  'packer.c',
  'push.c',
  'shortcuts.c',
  'verify.c',
)
