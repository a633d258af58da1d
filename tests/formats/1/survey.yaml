id: survey
version: 1
sources:
- file: survey.csv
text:
- text
label:
  column: label
  classes:
  - left
  - right
group: author
