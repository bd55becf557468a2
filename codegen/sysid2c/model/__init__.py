"""The family-neutral data types of a model: its specification, its plan and its fields."""
