scalar_templates = files(
  'generic.jf',
  'generic_exact.jf',
  'generic_integer.jf',
  'math.jf',
  'prelude.jf',
)
