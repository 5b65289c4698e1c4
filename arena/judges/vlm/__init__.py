"""A vision-language model as a judge: rubrics, protocols and replies."""
