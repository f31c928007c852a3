sources += files(
  'backlog.c',
  'budget.c',
  'cost.c',
  'grower.c',
  'report.c',
  'routes.c',
  'sampler.c',
  'trainer.c',
)
