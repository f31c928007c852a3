sources += files(
  'custom.c',
  'descriptors.c',
  'label_statistics.c',
  'labels.c',
  'settings.c',
  'state.c',
)
