cli_sources = files(
  'arguments.c', 'commands.c', 'help.c', 'info.c', 'main.c', 'paths.c', 'progress.c', 'sets.c',
  'text.c',
)
subdir('sweep')
