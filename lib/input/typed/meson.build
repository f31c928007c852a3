sources += files(
  'arrow.c',
  'cells.c',
  'labelled.c',
  'npy.c',
  'numbers.c',
  'seekable.c',
  'texts.c',
  'typed.c',
  'vector.c',
)
