sources += files(
  'feed.c',
  'plan.c',
  'spill.c',
  'stream.c',
  'tiers.c',
)
