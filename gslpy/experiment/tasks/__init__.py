"""The recipe's tasks. Each names its systems, adds their jobs to the plan, and scores what they wrote."""
