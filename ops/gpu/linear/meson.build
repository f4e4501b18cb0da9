templates += files(
  'bias.jf', 'dots.jf', 'fetch.jf', 'fold.jf', 'mend.jf', 'numbers.jf', 'sums.jf', 'tiles.jf',
  'walk.jf',
)
