routine_templates += {
  'convolution/kernels.jf': files('kernels.jf', 'moves.jf', 'pool.jf', 'products.jf'),
}
