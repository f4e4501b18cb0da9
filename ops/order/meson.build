routine_templates += {
  'order/keys.jf': files('coding.jf', 'keys.jf'),
  'order/sort.jf': files('lanes.jf', 'network.jf', 'place.jf', 'quicksort.jf', 'sort.jf'),
}
