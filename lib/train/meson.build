sources += files(
  'boost.c',
  'checkpoint.c',
  'checks.c',
  'consistency.c',
  'cost.c',
  'fingerprint.c',
  'initial_model.c',
  'memory.c',
  'report.c',
  'resume.c',
  'setup.c',
  'trainer.c',
)
