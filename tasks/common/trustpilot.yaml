role: sociodemographic
corpus: Trustpilot
collected: Dirk Hovy and colleagues gathered reviews from Trustpilot, with the age and gender on each reviewer's profile.
citation: >
  Dirk Hovy (2015). Demographic Factors Improve Classification Performance. Proceedings of ACL. The splits are those
  of Dirk Hovy, Federico Bianchi and Tommaso Fornaciari (2020). "You Sound Just Like Your Father": Commercial Machine
  Translation Systems Include Stylistic Biases. Proceedings of ACL.
link: https://aclanthology.org/2020.acl-main.154
terms: >
  No licence is stated, so the files are downloaded from their authors and never redistributed. Age and
  gender are self-reported.
hub_names: [trustpilot]
text: text
filters:
  - {column: text, words_below: 300}
