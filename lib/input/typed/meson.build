sources += files(
  'arrow.c',
  'npy.c',
  'typed.c',
  'vector.c',
)
