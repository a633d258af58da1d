role: sociodemographic
corpus: COVID worries
collected: Kleinberg, van der Vegt and Mozes asked adults in the UK to write about their worries, and for their sex and age.
citation: >
  Bennett Kleinberg, Isabelle van der Vegt and Maximilian Mozes (2020). Measuring Emotions in the COVID-19 Real
  World Worry Dataset. Proceedings of the Workshop on NLP for COVID-19 at ACL.
link: https://aclanthology.org/2020.nlpcovid19-acl.11/
terms: >
  The repository that holds the file is under GPL-3.0, and states nothing separate for the data. Sex and age are
  self-reported.
sources:
  - file: covid-worry/data_incl_demographics.csv
    split: train
    url: https://raw.githubusercontent.com/ben-aaron188/covid19worry/7324d50869578589a47781bc1d26123ca48e27c8/data_phase_1/files_clean/data_incl_demographics.csv
    sha256: d25b0a15281f2d8a38d452d02d02b3dcc964c6d289e0893df4c6c6137dc2a2ce
    size: 2603567
text: text_long
# This also leaves out the row whose author revoked consent.
filters:
  - {column: Sex, one_of: [Female, Male]}
