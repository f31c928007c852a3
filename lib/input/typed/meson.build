sources += files(
  'arrow.c',
  'c_stream.c',
  'cells.c',
  'ipc.c',
  'labelled.c',
  'lists.c',
  'npy.c',
  'numbers.c',
  'seekable.c',
  'texts.c',
  'typed.c',
  'vector.c',
)
