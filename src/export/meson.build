core_sources += files(
  'cuda.c',
  'export.c',
  'loops.c',
  'names.c',
  'routines.c',
  'steps.c',
  'storage.c',
  'text.c',
)
