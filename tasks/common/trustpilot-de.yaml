extends: trustpilot
sources:
  - file: trustpilot/de_TRAIN.xlsx
    split: train
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/de/de_TRAIN.xlsx
    sha256: 635e48f4e0c1aae6519603e34c42f7a56fdff90df566778ee549c5f13bcfd560
    size: 664820
  - file: trustpilot/de_TEST.xlsx
    split: test
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/de/de_TEST.xlsx
    sha256: abeef53b75061db73568d9ecadb49560e9039a30463e0e948fea878676fc033e
    size: 198125
