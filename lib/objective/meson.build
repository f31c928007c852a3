sources += files(
  'custom.c',
  'descriptors.c',
  'label_statistics.c',
  'labels.c',
  'position_bias.c',
  'settings.c',
  'state.c',
)
