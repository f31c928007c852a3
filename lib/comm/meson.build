sources += files(
  'communicator.c',
)
