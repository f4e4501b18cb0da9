core_sources += files(
  'keys.c', 'nonzero.c', 'positions.c', 'scan.c', 'search.c', 'sort.c', 'unique.c', 'values.c',
)
