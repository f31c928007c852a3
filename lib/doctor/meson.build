sources += files(
  'doctor.c',
  'selftest.c',
)
