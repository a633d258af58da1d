role: sociodemographic
corpus: HappyDB
collected: Asai and others asked crowd workers to describe a happy moment, and about themselves.
citation: >
  Akari Asai, Sara Evensen, Behzad Golshan, Alon Halevy, Vivian Li, Andrei Lopatenko, Daniela Stepanov,
  Yoshihiko Suhara, Wang-Chiew Tan and Yinzhan Xu (2018). HappyDB: A Corpus of 100,000 Crowdsourced Happy
  Moments. Proceedings of LREC. The files are those of Kokil Jaidka, Saran Mumick, Niyati Chhaya and Lyle Ungar
  (2019). The CL-Aff Happiness Shared Task: Results and Key Insights. AffCon at AAAI, 39-49.
link: https://arxiv.org/abs/1801.07746
terms: No licence is stated; the repository invites use with a citation. The attributes are self-reported.
hub_names: [happydb]
sources:
  - file: happydb/labeled_10k.csv
    split: train
    url: https://raw.githubusercontent.com/kj2013/claff-happydb/87782bbeb6d134ff8eb8a725e4348959abe1147a/data/TRAIN/labeled_10k.csv
    sha256: 6f1bcaae3dcda374654e53dbb33ef9684817b99a1afda39480ad3a83379f4d70
    size: 1648901
  - file: happydb/labeled_17k.csv
    split: train
    url: https://raw.githubusercontent.com/kj2013/claff-happydb/87782bbeb6d134ff8eb8a725e4348959abe1147a/data/TEST/labeled_17k.csv
    sha256: a0188415e581c74734376954ac7ed9de4295fcacc3dce6eb4d1deba65c2dc478
    size: 2401285
    encoding: cp1252
text: moment
group: [age, country, gender, married, parenthood]
subsample: 6000
