extends: trustpilot
sources:
  - file: trustpilot/en_us_TRAIN.xlsx
    split: train
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/en_us/en_us_TRAIN.xlsx
    sha256: 313f82da71bba79cce064385d1e574f312aba395685ad581133f57efd088f255
    size: 731487
  - file: trustpilot/en_us_TEST.xlsx
    split: test
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/en_us/en_us_TEST.xlsx
    sha256: 0cc732a9701f582573453a65ba0e39b2106df7d9896f12fb8e9d34bca7d7bd49
    size: 63711
