sources += files(
  'features.c',
  'libsvm.c',
  'lines.c',
  'rules.c',
)
