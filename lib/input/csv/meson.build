sources += files('chunks.c', 'crew.c', 'csv.c', 'cursor.c', 'dialect.c', 'drafts.c', 'parser.c')
