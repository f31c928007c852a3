sources += files(
  'custom.c',
  'descriptors.c',
  'label_statistics.c',
  'labels.c',
  'position_bias.c',
  'risk_sets.c',
  'settings.c',
  'state.c',
  'targets.c',
)
