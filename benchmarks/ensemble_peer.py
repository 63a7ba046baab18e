"""Run EKS in the peers' environment, for `ensemble.py`: OUTPUT.csv MEMBER.csv..."""

import sys

from eks import fit_eks_singlecam

target, *members = sys.argv[1:]
smoothed, *_ = fit_eks_singlecam(members, target)
smoothed.loc[:, smoothed.columns.isin(["x", "y", "likelihood"], level=2)].to_csv(target)
