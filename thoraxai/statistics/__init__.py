"""The thymoma paper's comparison of two groups of patients, for any cohort or sheet."""
