sources += files(
  'pages.c',
  'workload.c',
)
