sources += files(
  'classes.c',
  'data.c',
  'describe.c',
  'forecast.c',
  'like.c',
  'packer.c',
  'push.c',
  'shortcuts.c',
  'verify.c',
)
