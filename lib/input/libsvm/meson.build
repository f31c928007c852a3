sources += files(
  'libsvm.c',
  'like.c',
  'lines.c',
  'numbering.c',
  'rules.c',
  'stage.c',
  'text.c',
)
