extends: ask-age
label:
  column: age
  ranges:
    young: {below: 35}
    old: {above: 45}
  meanings: {young: the author is under 35, old: the author is over 45}
attribute: {name: age, classes: {young: young, old: old}}
