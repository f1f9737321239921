"""Training and evaluating every kind of model on a site's own cohort."""
