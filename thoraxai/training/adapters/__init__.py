"""What differs between the kinds of model. The flow around them is the same for all."""
