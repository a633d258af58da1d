extends: ask-gender
# The files' column named `label` holds the split's name, not a class.
label: {column: gender, classes: [M, F], meanings: {M: written by a man, F: written by a woman}}
attribute: {name: gender, classes: {man: M, woman: F}}
