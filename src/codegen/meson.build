user_sources = files(
  'definitions.c',
  'user_check.c',
  'user_code.c',
  'user_expand.c',
  'user_expression.c',
  'user_hooks.c',
  'user_lines.c',
  'user_ops.c',
  'user_words.c',
)
