cli_sources += files(
  'folder.c', 'grid.c', 'html.c', 'plots.c', 'results.c', 'run.c', 'summary.c', 'sweep.c',
)
