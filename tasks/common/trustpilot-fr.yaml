extends: trustpilot
sources:
  - file: trustpilot/fr_TRAIN.xlsx
    split: train
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/fr/fr_TRAIN.xlsx
    sha256: 868436ed80b23da48ca9ec4180095105b0b3e4ae858fc25e3bc1d87fb45b88c9
    size: 651389
  - file: trustpilot/fr_TEST.xlsx
    split: test
    url: https://raw.githubusercontent.com/MilaNLProc/translation_bias/563928b2853db2ffaf6aac584993a58cbd94ae3e/data/fr/fr_TEST.xlsx
    sha256: d2aa3521279f6a6e5e888dbdf82176aab8169dd437553840d53ecf182f5d417b
    size: 166921
