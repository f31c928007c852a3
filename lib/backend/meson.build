sources += files(
  'device.c',
  'probe.c',
)
