scalar_templates = files(
  'code.jf',
  'code_arguments.jf',
  'code_body.jf',
  'code_parameters.jf',
  'code_strides.jf',
  'expression.jf',
  'generic.jf',
  'generic_exact.jf',
  'generic_integer.jf',
  'math.jf',
  'prelude.jf',
  'strict.jf',
)
