core_sources += files(
  'calls.c', 'cotangent.c', 'products_of_many.c', 'rules.c', 'user.c', 'user_notes.c', 'walk.c',
)
