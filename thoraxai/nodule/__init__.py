"""NoduleFGP: outlining lung nodules, measuring them and scoring how suspicious they look."""
