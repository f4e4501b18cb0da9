routine_templates += {
  'products/kernels.jf': files('kernels.jf', 'multiply.jf', 'pack.jf', 'tile.jf', 'vector.jf'),
}
