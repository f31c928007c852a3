sources += files(
  'data.c',
  'forecast.c',
  'packer.c',
)
