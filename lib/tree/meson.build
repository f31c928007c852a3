sources += files(
  'compact_page.c',
  'constraints.c',
  'constraints_parse.c',
  'eta_schedule.c',
  'grower.c',
  'histogram.c',
  'nodes.c',
  'refit.c',
  'refit_pass.c',
  'tree_buffer.c',
  'variance.c',
  'workspace.c',
)
