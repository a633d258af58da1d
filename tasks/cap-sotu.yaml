extends: common/coding
version: 1
title: Policy topics
description: >
  The policy topic of a statement in a State of the Union address, as coded by the Policy Agendas Project. The
  classes are that project's major topics, less Culture, which has seven rows. Only the test file of Laurer and
  others is used, so scores are not comparable with theirs.
collected: The Policy Agendas Project coded the statements of State of the Union speeches.
citation: >
  The Policy Agendas Project, State of the Union speeches, as cleaned by Moritz Laurer, Wouter van Atteveldt,
  Andreu Casas and Kasper Welbers (2024). Less Annotating, More Classifying: Addressing the Data Scarcity Issue
  of Supervised Machine Learning with Deep Transfer Learning and BERT-NLI. Political Analysis 32(1), 84-100.
link: https://doi.org/10.1017/pan.2023.20
terms: CC BY-NC-SA, from the Policy Agendas Project.
sources:
  - file: cap-sotu/df_cap_sotu_test.csv
    split: train
    url: https://raw.githubusercontent.com/MoritzLaurer/less-annotating-with-bert-nli/f31c640902202490256d3ca95c454c39bd3c7551/data_clean/df_cap_sotu_test.csv
    sha256: 3bfbb91fa413e19d3c3ef924601f41a312f42ca3090b0d51b06d170891017f1f
    size: 2653830
text: text_original
label:
  column: label_text
  classes:
    - Agriculture
    - Civil Rights
    - Defense
    - Domestic Commerce
    - Education
    - Energy
    - Environment
    - Foreign Trade
    - Government Operations
    - Health
    - Housing
    - Immigration
    - International Affairs
    - Labor
    - Law and Crime
    - Macroeconomics
    - Other
    - Public Lands
    - Social Welfare
    - Technology
    - Transportation
  meanings:
    Agriculture: farming and food safety
    Civil Rights: rights, liberties and discrimination
    Defense: the armed forces and national security
    Domestic Commerce: banking, finance and business
    Education: schools and universities
    Energy: fuel and electricity
    Environment: pollution and conservation
    Foreign Trade: trade agreements, tariffs and exports
    Government Operations: how the government itself is run
    Health: health care and insurance
    Housing: housing and community development
    Immigration: immigrants, refugees and citizenship
    International Affairs: diplomacy and foreign aid
    Labor: work, wages and pensions
    Law and Crime: crime, courts and family law
    Macroeconomics: taxes, the budget, inflation and unemployment
    Other: none of the policy topics
    Public Lands: parks, public land and water
    Social Welfare: help for the poor and the old
    Technology: science, space and communications
    Transportation: roads, rail, air and shipping
filters:
  - {column: label_text, none_of: [Culture]}
mean_characters: 111
expected:
  rows: 6427
  train: 5134
  validation: 641
  test: 641
  fingerprint: b13a85d603a8c6fa4e4b993f96338fe06b4be11b56f467be6a7a3354c8321d79
