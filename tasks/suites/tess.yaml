description: The TESS paper's two tasks.
tasks:
  - bill-similarity
  - regulatory-barrier
