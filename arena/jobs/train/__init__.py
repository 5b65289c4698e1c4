"""`arena train`: a judge fitted to people's choices, or a data set for fine-tuning a VLM."""
