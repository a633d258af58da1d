tasks:
  - bill-similarity
  - regulatory-barrier
