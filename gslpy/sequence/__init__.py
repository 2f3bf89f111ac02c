"""Hidden Markov models and Kalman smoothers. Pure array code."""
