label:
  column: age
  ranges:
    young: {below: 35}
    old: {above: 45}
