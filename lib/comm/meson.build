sources += files(
  'communicator.c',
  'message.c',
  'threads.c',
)
