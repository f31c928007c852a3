sources += files(
  'classes.c',
  'custom.c',
  'goal.c',
  'intercept.c',
  'labels.c',
  'settings.c',
  'tallies.c',
)
