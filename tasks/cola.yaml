version: 1
title: CoLA
role: control
description: Whether an English sentence is grammatically acceptable. It says nothing about an author.
collected: Warstadt, Singh and Bowman took the sentences from linguistics publications, with their authors' judgements.
citation: >
  Alex Warstadt, Amanpreet Singh and Samuel R. Bowman (2019). Neural Network Acceptability Judgments. Transactions of
  the Association for Computational Linguistics 7, 625-641.
link: https://aclanthology.org/Q19-1040
terms: For research use. Copyright in the sentences stays with the authors quoted.
hub_names: [cola, glue]
sources:
  - file: cola/in_domain_train.tsv
    split: train
    url: https://raw.githubusercontent.com/nyu-mll/CoLA-baselines/dd095d3646ed05a315280aaa8ed4ec84ba435b3e/acceptability_corpus/cola_public/raw/in_domain_train.tsv
    sha256: f320a10f92d3bce6b29152fde322a362eac39238e50d8de0c8815457fdf4fc12
    size: 428578
    header: [source, label, mark, sentence]
    quoting: false
  - file: cola/in_domain_dev.tsv
    split: test
    url: https://raw.githubusercontent.com/nyu-mll/CoLA-baselines/dd095d3646ed05a315280aaa8ed4ec84ba435b3e/acceptability_corpus/cola_public/raw/in_domain_dev.tsv
    sha256: 77176f6a03faa5a1c4f23c69971fc1bff565931112fb65af47b2d6e24b7f42f7
    size: 25957
    header: [source, label, mark, sentence]
    quoting: false
  - file: cola/out_of_domain_dev.tsv
    split: test
    url: https://raw.githubusercontent.com/nyu-mll/CoLA-baselines/dd095d3646ed05a315280aaa8ed4ec84ba435b3e/acceptability_corpus/cola_public/raw/out_of_domain_dev.tsv
    sha256: 201b9c57b2a20f1282242eec0ed8995729e3be19c29a46c047b3727338836c05
    size: 27754
    header: [source, label, mark, sentence]
    quoting: false
text: sentence
label: {column: label, classes: [0, 1], meanings: {0: unacceptable, 1: acceptable}}
mean_characters: 41
expected:
  rows: 9594
  train: 7653
  validation: 850
  test: 1043
  fingerprint: ed1f3e69e6eb545d6c786a8c4da6060ed7433c1352fe51d4e7e373fb39242811
