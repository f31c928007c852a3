cli_sources += files(
  'arena.c', 'axes.c', 'checks.c', 'csv.c', 'folder.c', 'inputs.c', 'manifest.c', 'marks.c', 'page.c',
  'plots.c', 'points.c', 'records.c', 'run.c', 'scale.c', 'schedule.c', 'settings.c', 'summary.c',
  'sweep.c', 'table.c', 'verdict.c',
)
