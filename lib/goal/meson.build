sources += files(
  'goal.c',
  'labels.c',
)
