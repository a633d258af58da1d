extends: trustpilot
sources:
  - file: trustpilot/it_TRAIN.xlsx
    split: train
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/it/it_TRAIN.xlsx
    sha256: 93fede90983ebf9985f31985efc081688f3a267b60e9544cde40cb6de12202e3
    size: 491590
  - file: trustpilot/it_TEST.xlsx
    split: test
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/it/it_TEST.xlsx
    sha256: 6a55ed5bc05e63a48bc4ed1300c7bc27c855abbc42c5c6d5d1496a3082c4b408
    size: 166363
