sources += files(
  'communicator.c',
  'threads.c',
)
