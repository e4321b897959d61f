"""Training loops and numerical solvers that learners share."""
