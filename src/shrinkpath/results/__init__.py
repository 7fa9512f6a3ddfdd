"""What a model gives back: a Path, a CrossValidation or a Fit."""
