math_templates = files('sleef.jf')
