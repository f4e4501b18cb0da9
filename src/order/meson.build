core_sources += files(
  'counting.c',
  'keys.c',
  'nonzero.c',
  'positions.c',
  'scan.c',
  'search.c',
  'sort.c',
  'unique.c',
  'values.c',
)
