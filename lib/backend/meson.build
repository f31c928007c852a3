sources += files(
  'device.c',
  'survey.c',
)
