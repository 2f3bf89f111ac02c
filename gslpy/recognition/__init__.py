"""Phone recognisers: decoding, GMM-HMMs and landmark detectors."""
