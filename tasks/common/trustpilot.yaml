role: sociodemographic
citation: Hovy (2015); the splits are those of Hovy, Bianchi and Fornaciari (2020).
terms: >
  No licence is stated, so the files are downloaded from their authors and never redistributed. Age and
  gender are self-reported.
hub_names: [trustpilot]
text: text
filters:
  - {column: text, words_below: 300}
