description: Age, gender, country and parenthood in survey answers.
tasks:
  - worry-gender
  - worry-age
  - happydb-country
  - happydb-parenthood
