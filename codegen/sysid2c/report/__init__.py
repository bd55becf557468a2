"""Present results as text, JSON data, plots and HTML, for a model of any family."""
