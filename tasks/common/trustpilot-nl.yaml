extends: trustpilot
sources:
  - file: trustpilot/nl_TRAIN.xlsx
    split: train
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/nl/nl_TRAIN.xlsx
    sha256: ad6622b4b3e5e980642ad5a227268768c4b637c8eb2f8b820c940298f9be0034
    size: 592852
  - file: trustpilot/nl_TEST.xlsx
    split: test
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/nl/nl_TEST.xlsx
    sha256: 3569e293c77030d5d7fa4b2cbcedfbc51b9a06b3851d851a51ae2db1328069e2
    size: 166969
