# Written by `unwire submit`.
assetReferences:
  inputs:
    filenames:
    - /tmp/show/plate/plate.1001.exr
    - /tmp/show/plate/plate.1002.exr
    - /tmp/show/plate/plate.1003.exr
    directories:
    - /tmp/show/farm/jobs/sh020_ad77f15736d7
  outputs:
    directories:
    - /tmp/show/farm_output
