sources += files(
  'append.c',
  'categories.c',
  'check.c',
  'cuts.c',
  'layout.c',
  'options.c',
  'pack.c',
  'pages.c',
  'sketch.c',
  'spool.c',
  'summary.c',
  'thresholds.c',
)
subdir('synth')
