sources += files(
  'pages.c',
  'text.c',
  'workload.c',
)
