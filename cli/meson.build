cli_sources = files('arguments.c', 'commands.c', 'help.c', 'main.c', 'progress.c')
