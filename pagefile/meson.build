pagefile_sources = files(
  'content.c', 'metadata.c', 'pagefile.c', 'parts.c', 'reader.c', 'schema.c', 'writer.c',
)
pagefile_dependencies = [dependency('liburing'), dependency('liblz4'), dependency('libxxhash')]
