core_sources += files(
  'counting.c',
  'gradient.c',
  'keys.c',
  'nonzero.c',
  'positions.c',
  'recurrence.c',
  'scan.c',
  'search.c',
  'sort.c',
  'unique.c',
  'values.c',
)
